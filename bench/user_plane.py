"""udpdk-upf between udpdk-ran's two sides, on two memif links."""

from __future__ import annotations

from pathlib import Path

from bench.lab import program

UPF_ADDRESS = "192.0.2.1"
UE_POOL = "10.60.0.0/14"


class UserPlane:
    """Writes the configurations into `folder`, and gives the command lines."""

    def __init__(self, folder: Path, ring_bits: int = 8) -> None:
        """DPDK's default, rings of 1,024 frames, is slower on some machines."""
        self.folder, self.ring_bits = folder, ring_bits

    def _config(self, name: str, *sections: str, more: str = "") -> list[str]:
        path = self.folder / f"{name}.ini"
        ports = (f"[port{number}]\n{keys}\n" for number, keys in enumerate(sections))
        path.write_text("".join(ports) + more)
        return ["-c", str(path)]

    def _link(self, name: str, subnet: str, host: int) -> str:
        """The UPF is host 1."""
        role = "server" if host == 1 else "client"
        place = f"socket={self.folder}/{name},socket-abstract=no"
        device = f"net_memif_{name},role={role},{place},rsize={self.ring_bits}"
        return f"device = {device}\nip_addr = {subnet}.{host}/24"

    def upf(self, more: str = "") -> list[str]:
        """`more` continues [app]."""
        n6 = self._link("n6", "198.51.100", 1) + "\ngateway = 198.51.100.2"
        app = f"[app]\nn4_addr = {UPF_ADDRESS}\nn6 = port1\nue_pool = {UE_POOL}\n{more}\n"
        return [program("upf"), *self._config("upf", self._link("n3", "192.0.2", 1), n6, more=app)]

    def ran(self, function: str, more: str = "") -> list[str]:
        """`function` is load, mirror or both."""
        radio = self._link("n3", "192.0.2", 2)
        network = self._link("n6", "198.51.100", 2) + f"\nroute = {UE_POOL} via 198.51.100.1"
        ports = {"load": [radio], "mirror": [network], "both": [radio, network]}[function]
        config = self._config(function, *ports, more=more)
        return [program("ran"), *config, "-f", function, "--upf", UPF_ADDRESS]
