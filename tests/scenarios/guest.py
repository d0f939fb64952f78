"""An emulated machine with an IOMMU, two NUMA nodes, and NICs that lead to taps."""

import lzma
import os
import re
import select
import shutil
import subprocess
from pathlib import Path

from world import drivers_folder

from bench.lab import BUILD

# An unpacked Debian or Ubuntu kernel package; scripts/test provides it.
KERNEL = Path(os.environ.get("UDPDK_TEST_KERNEL", BUILD / "kernel"))
PROGRAMS = [
    "bin/udpdk-pingpong",
    "bin/udpdk-ctl",
    "bin/udpdk-daemon",
    "libexec/udpdk/udpdk-doctor",
    "libexec/udpdk/udpdk-dpdk.so",
    "libexec/udpdk/udpdk-monitor",
    "libexec/udpdk/udpdk-poller",
    "lib/libudpdk.so.1",
    "tests/failing_start",
    "tests/libmock_reset.so",
]
DRIVERS = ["bus_pci", "bus_vdev", "mempool_ring", "net_bond", "net_e1000", "net_virtio"]
MODULES = ["vfio_iommu_type1", "vfio_pci", "virtio_pci", "virtio_net", "bonding", "8021q", "veth"]


def place(root, source, target=None):
    target = root / str(target or source).lstrip("/")
    target.parent.mkdir(parents=True, exist_ok=True)
    shutil.copy(source, target)


def add_library(root, library):
    """With its links as links: DPDK looks for itself by name, and must load no driver twice."""
    real, link = library.resolve(), root / str(library).lstrip("/")
    place(root, real)
    if real != library and not link.is_symlink():
        link.parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(real)
    if not (root / "lib" / real.name).is_symlink():
        (root / "lib" / real.name).symlink_to(real)


def add_programs(root):
    plugins = drivers_folder()
    drivers = [min(plugins.glob(f"librte_{name}.so.*")) for name in DRIVERS]
    for name in PROGRAMS:
        place(root, BUILD / name, name)
    place(root, ip := shutil.which("ip"), "sbin/ip")  # busybox's makes no bonds
    place(root, setpriv := shutil.which("setpriv"), "sbin/setpriv")  # nor sets a bounding set
    programs = (BUILD / name for name in PROGRAMS)
    needed = subprocess.check_output(["ldd", *programs, *drivers, ip, setpriv], text=True)
    for library in {*map(Path, re.findall(r"(/\S+) \(0x", needed)), *drivers}:
        if not library.is_relative_to(BUILD):
            add_library(root, library)


def add_module(root, name, order):
    """With those it depends on, first. One that is not there is built into the kernel."""
    found = [p for p in KERNEL.glob("**/*.ko*") if p.name.split(".")[0].replace("-", "_") == name]
    if not found or f"/modules/{name}.ko" in order:
        return
    if found[0].suffix == ".zst":
        data = subprocess.check_output(["zstd", "-dc", found[0]])
    else:
        data = found[0].read_bytes()
        data = lzma.decompress(data) if found[0].suffix == ".xz" else data
    for other in re.search(rb"\0depends=([^\0]*)", data)[1].decode().split(","):
        add_module(root, other.replace("-", "_"), order)
    (root / f"modules/{name}.ko").write_bytes(data)
    order.append(f"/modules/{name}.ko")


def make_initramfs(folder):
    root, order = folder / "root", []
    for name in "proc", "sys", "dev", "run", "tmp", "var", "modules":
        (root / name).mkdir(parents=True)
    (root / "var/run").symlink_to("/run")
    place(root, shutil.which("busybox"), "bin/busybox")
    place(root, Path(__file__).with_name("guest_init.sh"), "init")
    add_programs(root)
    for module in MODULES:
        add_module(root, module, order)
    (root / "modules/order").write_text("".join(f"{line}\n" for line in order))
    subprocess.run(
        "find . | cpio --quiet -o -H newc >../initramfs", shell=True, cwd=root, check=True
    )
    return folder / "initramfs"


class Guest:
    """Its e1000 is in slot 5 and on tap5, and its virtio NIC in slot 6 and on tap6.

    The virtio NIC in slot 7 leads nowhere, and has too few vectors for receive interrupts.
    """

    def __init__(self, host, image, folder):
        command = "qemu-system-x86_64 -M q35,kernel-irqchip=split -cpu max -smp 2,sockets=2 -m 1024"
        command += " -nodefaults -display none -no-reboot -serial stdio"
        command += " -device intel-iommu,intremap=on"
        for node in 0, 1:
            command += f" -object memory-backend-ram,id=m{node},size=512M"
            command += f" -numa node,memdev=m{node},cpus={node}"
        for slot, nic in (5, "e1000"), (6, "virtio-net-pci,disable-legacy=on,iommu_platform=on"):
            host.ip(f"tuntap add tap{slot} mode tap vnet_hdr")
            command += f" -netdev tap,id=n{slot},ifname=tap{slot},script=no,downscript=no"
            command += f" -device {nic},netdev=n{slot},addr={slot},romfile="
        command += " -device virtio-net-pci,disable-legacy=on,iommu_platform=on"
        command += ",vectors=1,addr=7,romfile="
        options = "console=ttyS0 quiet panic=-1 intel_iommu=on PATH=/bin LD_LIBRARY_PATH=/lib"
        arguments = ["-kernel", image, "-initrd", make_initramfs(folder), "-append", options]
        self.popen = subprocess.Popen(
            [*host.prefix, *command.split(), *arguments],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            bufsize=0,
        )

    def answer(self):
        text = b""
        while not (end := re.search(rb"@end (\d+)\r?\n", text)):
            assert select.select([self.popen.stdout], [], [], 120)[0], text
            text += (more := self.popen.stdout.read(1 << 16))
            assert more, text
        print(output := text[: end.start()].decode(errors="replace").strip())
        return int(end[1]), output

    def __call__(self, line, status=0):
        """Runs a line of shell, and returns what it has printed."""
        print("#", line)
        self.popen.stdin.write(line.encode() + b"\n")
        found, output = self.answer()
        assert found == status
        return output

    def close(self):
        self.popen.kill()
        self.popen.wait()
