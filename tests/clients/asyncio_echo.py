"""An ordinary asyncio echo server, on port 10001 of every address."""

import asyncio
import signal


class Echo(asyncio.DatagramProtocol):
    def connection_made(self, transport):
        self.transport = transport

    def datagram_received(self, data, sender):
        self.transport.sendto(data, sender)


async def main():
    loop, stop = asyncio.get_running_loop(), asyncio.Event()
    loop.add_signal_handler(signal.SIGINT, stop.set)
    await loop.create_datagram_endpoint(Echo, local_addr=("0.0.0.0", 10001))
    print("listening", flush=True)
    await stop.wait()


asyncio.run(main())
