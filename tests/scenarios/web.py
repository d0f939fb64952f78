"""An HTTP client on one of the scenarios' hosts."""

import contextlib
import http.client

from world import PATIENCE, inside

from bench.lab import wait_for

PORT = 9473


def get(host, path, port=PORT, address="127.0.0.1", method="GET"):
    """Returns the status, the body and its type."""
    with inside(host), contextlib.closing(http.client.HTTPConnection(address, port, PATIENCE)) as c:
        c.request(method, path)
        response = c.getresponse()
        return response.status, response.read().decode(), response.getheader("Content-Type")


def await_health(host, status=200, path="/healthz", **where):
    def has_it():
        with contextlib.suppress(ConnectionError):
            return get(host, path, **where)[0] == status

    wait_for(has_it, f"status {status}")
