"""The path of users with real NICs: a PCI driver, vfio-pci, an IOMMU and the secondary poller."""

import json
import lzma
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from bench.lab import BUILD

# An unpacked Debian or Ubuntu kernel package; scripts/test provides it.
KERNEL = Path(os.environ.get("UDPDK_TEST_KERNEL", BUILD / "kernel"))
PROGRAMS = [
    "bin/udpdk-pingpong",
    "bin/udpdk-ctl",
    "libexec/udpdk/udpdk-poller",
    "lib/libudpdk.so.1",
]
DRIVERS = ["bus_pci", "bus_vdev", "mempool_ring", "mempool_stack", "net_e1000"]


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
    libdir = subprocess.check_output(["pkg-config", "--variable=libdir", "libdpdk"], text=True)
    plugins = max(Path(libdir.strip()).glob("dpdk/pmds-*"))
    drivers = [min(plugins.glob(f"librte_{name}.so.*")) for name in DRIVERS]
    for name in PROGRAMS:
        place(root, BUILD / name, name)
    needed = subprocess.check_output(["ldd", *(BUILD / p for p in PROGRAMS), *drivers], text=True)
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
    for name in "proc", "sys", "dev", "run", "tmp", "huge", "var", "modules":
        (root / name).mkdir(parents=True)
    (root / "var/run").symlink_to("/run")
    place(root, shutil.which("busybox"), "bin/busybox")
    place(root, Path(__file__).with_name("guest_init.sh"), "init")
    add_programs(root)
    for module in "vfio_iommu_type1", "vfio_pci":
        add_module(root, module, order)
    (root / "modules/order").write_text("".join(f"{line}\n" for line in order))
    subprocess.run(
        "find . | cpio --quiet -o -H newc >../initramfs", shell=True, cwd=root, check=True
    )
    return folder / "initramfs"


def boot(image, initramfs):
    command = (
        "qemu-system-x86_64 -M q35 -cpu max -smp 2,sockets=2 -m 1024 -nodefaults -display none"
    )
    command += " -no-reboot -serial stdio -device intel-iommu"
    for node in 0, 1:
        command += f" -object memory-backend-ram,id=m{node},size=512M"
        command += f" -numa node,memdev=m{node},cpus={node}"
    for slot in 5, 6:
        command += (
            f" -netdev hubport,id=n{slot},hubid=0 -device e1000,netdev=n{slot},addr={slot},romfile="
        )
    options = (
        "console=ttyS0 quiet panic=-1 intel_iommu=on hugepages=160 PATH=/bin LD_LIBRARY_PATH=/lib"
    )
    arguments = [*command.split(), "-kernel", image, "-initrd", initramfs, "-append", options]
    try:
        console = subprocess.run(
            arguments, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, timeout=300
        ).stdout
    except subprocess.TimeoutExpired as expired:
        console = expired.stdout or b""
    text = console.decode(errors="replace")
    print(text)
    return dict(re.findall(r"@(\w+) ([^\r\n]*)", text))


def test_ping_pong_on_an_e1000(tmp_path):
    image = next(KERNEL.glob("boot/vmlinuz-*"), None)
    if not image or not shutil.which("qemu-system-x86_64"):
        pytest.skip("needs QEMU and a kernel, which scripts/test provides on x86-64")
    results = boot(image, make_initramfs(tmp_path))

    assert "dpdk-devbind.py --bind=vfio-pci 0000:00:05.0" in results["unbound"]
    assert "the poller is a secondary process" in results["ping_log"]
    assert json.loads(results["small"])["received"] == 200
    assert json.loads(results["large"])["received"] == 5
    assert json.loads(results["pong"]) == {"echoed": 205}

    stats = json.loads(results["stats"])
    assert stats["poller"]["mode"] == "process" and stats["poller"]["pid"] != stats["pid"]
    assert stats["buffers"]["numa_node"] == 1
    assert stats["ports"][0]["checksum_offload"]
    assert stats["ports"][0]["mac"] == "02:00:00:00:00:01"
    assert stats["drops"]["udp_checksum"] == stats["drops"]["ip_checksum"] == 0
    assert results["left"] == "0"
