"""Servers from the distribution, set up as they usually are, each with a request that it answers.

They keep their habits: workers that fork, another user, SO_REUSEPORT. They only stay in the
foreground, so that they can be stopped.
"""

from __future__ import annotations

import socket
import struct
from dataclasses import dataclass, field
from pathlib import Path

ANSWERED = "192.0.2.9"
RECORD = socket.inet_aton(ANSWERED)
QUERY = struct.pack("!6H", 1, 0x100, 1, 0, 0, 0) + b"\4host\4test\0" + struct.pack("!2H", 1, 1)
ZONE = f"""$TTL 60
test. SOA host.test. host.test. 1 60 60 60 60
test. NS host.test.
host.test. A {ANSWERED}
"""


@dataclass(frozen=True)
class Server:
    """In the command and the files, @ADDRESS@ is the server's, and @FOLDER@ has the files."""

    command: str
    files: dict[str, str] = field(default_factory=dict)
    port: int = 53
    request: bytes = QUERY
    answer_has: bytes = RECORD

    def set_up(self, folder: Path, address: str) -> list[str]:
        """Return the command. Every user must be able to reach the folder's parent."""

        def fill(text: str) -> str:
            return text.replace("@ADDRESS@", address).replace("@FOLDER@", str(folder))

        folder.mkdir(exist_ok=True)
        folder.chmod(0o777)
        for name, text in self.files.items():
            (folder / name).write_text(fill(text))
        return [fill(word) for word in self.command.split()]

    def answers(self, udp: socket.socket, address: str) -> bool:
        """Ask once. The socket needs a timeout."""
        udp.sendto(self.request, (address, self.port))
        try:
            return self.answer_has in udp.recv(2048)
        except TimeoutError:
            return False


UNBOUND = f"""server:
    interface: @ADDRESS@
    access-control: 0.0.0.0/0 allow
    do-ip6: no
    username: nobody
    chroot: ""
    pidfile: ""
    use-syslog: no
    module-config: "iterator"
    local-zone: "." static
    local-data: "host.test. A {ANSWERED}"
"""
KNOT = """server:
    listen: @ADDRESS@@53
    rundir: @FOLDER@
    user: nobody:nogroup
database:
    storage: @FOLDER@
zone:
  - domain: test
    file: @FOLDER@/zone
"""
NSD = """server:
    ip-address: @ADDRESS@
    username: nobody
    zonesdir: @FOLDER@
    pidfile: ""
    database: ""
    xfrdfile: ""
    zonelistfile: ""
    rrl-ratelimit: 0
remote-control:
    control-enable: no
zone:
    name: test
    zonefile: zone
"""
BIND = """options {
    directory "@FOLDER@";
    pid-file none;
    session-keyfile none;
    listen-on { @ADDRESS@; };
    listen-on-v6 { none; };
    recursion no;
    dnssec-validation no;
};
controls { };
zone "test" { type primary; file "zone"; };
"""
CHRONY = """allow
local stratum 8
cmdport 0
bindcmdaddress /
pidfile @FOLDER@/pid
"""
NGINX = """load_module /usr/lib/nginx/modules/ngx_stream_module.so;
daemon off;
user nobody nogroup;
worker_processes 2;
pid @FOLDER@/pid;
events { }
stream { server { listen @ADDRESS@:7 udp reuseport; return pong; } }
"""
NODE = """const udp = require("dgram").createSocket("udp4");
udp.on("message", (data, peer) => udp.send(data, peer.port, peer.address));
udp.bind(7);
"""
JAVA = """import java.net.InetSocketAddress;
import java.nio.ByteBuffer;
import java.nio.channels.DatagramChannel;

class Echo {
    public static void main(String[] arguments) throws Exception {
        var channel = DatagramChannel.open().bind(new InetSocketAddress(7));
        for (var data = ByteBuffer.allocateDirect(2048); ; data.clear()) {
            var peer = channel.receive(data);
            channel.send(data.flip(), peer);
        }
    }
}
"""
STUN_ID = struct.pack("!I", 0x2112A442) + b"twelve bytes"
NTP_TIME = b"the time"

SERVERS = {
    "unbound": Server("unbound -d -c @FOLDER@/conf", {"conf": UNBOUND}),
    "knot": Server("knotd -c @FOLDER@/conf", {"conf": KNOT, "zone": ZONE}),
    "nsd": Server("nsd -d -c @FOLDER@/conf", {"conf": NSD, "zone": ZONE}),
    "bind9": Server("named -f -u nobody -c @FOLDER@/conf", {"conf": BIND, "zone": ZONE}),
    "dnsmasq": Server(
        f"dnsmasq -k -C /dev/null --no-resolv --pid-file= --host-record=host.test,{ANSWERED}",
    ),
    # With -x it leaves the clock alone.
    "chrony": Server(
        "chronyd -x -d -F 1 -u nobody -f @FOLDER@/conf",
        {"conf": CHRONY},
        123,
        b"\x23" + bytes(39) + NTP_TIME,
        NTP_TIME,
    ),
    "memcached": Server(
        "memcached -u nobody -l @ADDRESS@ -U 11211",
        port=11211,
        request=struct.pack("!4H", 1, 0, 1, 0) + b"get key\r\n",
        answer_has=b"END",
    ),
    "nginx": Server(
        "nginx -e stderr -c @FOLDER@/conf",
        {"conf": NGINX},
        7,
        b"ping",
        b"pong",
    ),
    "coturn": Server(
        "turnserver -n -L @ADDRESS@ --no-tls --no-dtls --no-cli --no-stdout-log -l /dev/null "
        "--simple-log --pidfile @FOLDER@/pid -b @FOLDER@/users --proc-user nobody",
        port=3478,
        request=struct.pack("!2H", 1, 0) + STUN_ID,
        answer_has=STUN_ID,
    ),
    "Node": Server("node @FOLDER@/echo.js", {"echo.js": NODE}, 7, b"ping", b"ping"),
    "Java": Server("java @FOLDER@/Echo.java", {"Echo.java": JAVA}, 7, b"ping", b"ping"),
}
