"""The files in deploy/, and running without root."""

import json
import os
import re
import shutil
import signal
import subprocess
from pathlib import Path

import pytest
import yaml
from beside import kernels_datagrams
from frames import OURS
from sandboxes import DEPLOY, PREFIX, Pod, Running, Sandbox, from_service, from_unit
from web import await_health, get
from world import ECHO, PATIENCE, ROOT, assert_echoes, output_of

from bench.lab import BUILD, wait_for

USER = 61001
XDP_CAPABILITIES = ["NET_RAW", "NET_ADMIN", "BPF", "IPC_LOCK"]


@pytest.fixture(scope="module")
def installed():
    """Where every user can reach it. /run is the lab's own."""
    prefix = Path("/run/installed")
    command = ["cmake", "--install", BUILD, "--component", "runtime", "--prefix", prefix]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL, umask=0o022)
    yield prefix
    shutil.rmtree(prefix)


@pytest.fixture
def start(world, installed):
    return lambda sandbox, host=None: Running(world, sandbox.line(installed), host)


def assert_echoes_without_the_kernel(world, host=None):
    udp, before = world.socket(), kernels_datagrams(host or world.host)
    for _ in range(20):
        assert_echoes(udp, b"x", ECHO)
    assert kernels_datagrams(host or world.host) == before, [p.stderr for p in world.processes]


def instance_of(daemon):
    return int(output_of("pgrep", "-P", daemon.pid(), "udpdk-instance"))


def assert_recovers(daemon, poller):
    """The instance has left root, and after a stop or a crash it runs as before."""
    started = f"the poller is a {poller}"
    assert started in daemon.process.wait_for_text("the poller is").stderr
    instance = instance_of(daemon)
    status = Path(f"/proc/{instance}/status")
    assert "\nUid:\t0\t" not in status.read_text()
    os.kill(instance, signal.SIGSTOP)
    wait_for(lambda: re.search(r"State:\tS.*ShdPnd:\t0+\n", status.read_text(), re.S), "SIGCONT")
    os.kill(instance, signal.SIGKILL)
    wait_for(lambda: daemon.process.stderr.count(started) == 2, "another instance")


def test_systemd_accepts_the_unit(installed):
    unit = f"{PREFIX}/lib/systemd/system/udpdk@.service"
    sandbox = Sandbox([], [], ["--tmpfs", "/tmp", "--tmpfs", "/run"])

    def analyze(*words):
        line = sandbox.line(installed, ["systemd-analyze", *words, unit])
        done = subprocess.run(line, capture_output=True, text=True)
        assert (done.returncode, done.stderr) == (0, ""), done.stdout

    analyze("verify", "--man=no")
    analyze("security", "--offline=true", "--threshold=45")


@pytest.mark.parametrize("device", ["xdp:eth0", "packet:eth0", "memif:/run/link"])
def test_the_units_sandbox_serves_other_users(world, start, installed, device):
    shares = device == "xdp:eth0"
    if shares:
        world.host.ip(f"address add {OURS}/24 dev eth0")
    more = f"[dpdk]\ngroup = {USER}\nhttp = 127.0.0.1:9473"
    name, config = world.config(device, None if shares else OURS, more)
    daemon = start(from_unit(config))
    assert_recovers(daemon, "secondary process" if "memif" in device else "process")
    await_health(world.host)
    assert name in output_of(installed / "bin/udpdk-ctl", "list")

    joins = ["udpdk-pingpong", "-c", "/etc/udpdk/site.ini", "-f", "pong"]
    options = ["--ro-bind", config, joins[2], "--bind", "/run", "/run"]
    pong = start(Sandbox(joins, [], options, (USER, USER)))
    assert "joined" in pong.process.wait_for_text("listening").stderr
    if "memif" in device:
        assert world.ping("-n 10", device)["received"] == 10
    else:
        assert_echoes_without_the_kernel(world)
    if shares:
        world.host.run("nft", "add table ip t { chain c { type filter hook input priority 0; }; }")
        world.host.run("nft", f"add rule ip t c udp dport {ECHO[1]} limit rate 1/hour drop")
        wait_for(lambda: "chain c" in daemon.process.stderr + pong.process.stderr, "the firewall")
    pong.end()
    daemon.end()


@pytest.fixture
def without_root(world, installed):
    """Runs a program with just four capabilities, and the /sys/module that it is given."""

    def run(name, address, *words, references=None):
        _, config = world.config("xdp:eth0", address)
        options = ["--ro-bind", config, "/etc/udpdk/x.ini", "--tmpfs", "/sys/module"]
        options += ["--perms", "1777", "--tmpfs", "/tmp", "--unshare-pid"]
        (refcnt := world.folder / "refcnt").write_text(f"{references}\n")
        for module in ["ip_tables", "ip6_tables"] * (references is not None):
            options += ["--perms", "755", "--dir", f"/sys/module/{module}"]
            options += ["--ro-bind", refcnt, f"/sys/module/{module}/refcnt"]
        command = [f"udpdk-{name}", "-c", "/etc/udpdk/x.ini", *words]
        sandbox = Sandbox(command, XDP_CAPABILITIES, options, (USER, USER))
        return Running(world, ["prlimit", "--memlock=65536", *sandbox.line(installed)], None)

    return run


@pytest.mark.parametrize("address", [OURS, None], ids=["own", "shared"])
@pytest.mark.parametrize("has_daemon", [False, True], ids=["alone", "daemon"])
def test_xdp_needs_no_root(world, without_root, address, has_daemon):
    if not address:
        world.host.ip(f"address add {OURS}/24 dev eth0")
    if has_daemon:
        without_root("daemon", address, references=0).process.wait_for_text("is a process")
    pong = without_root("pingpong", address, "-f", "pong", references=0)
    log = pong.process.wait_for_text("listening").stderr
    assert ("the poller is a process" in log) != has_daemon
    assert_echoes_without_the_kernel(world)


@pytest.mark.parametrize("references", [1, None], ids=["in_use", "built_in"])
def test_without_root_the_kernel_carries_what_iptables_legacy_might_filter(
    world, kernels_address, without_root, references
):
    pong = without_root("pingpong", None, "-f", "pong", references=references)
    pong.process.wait_for_text("listening").wait_for_text("CAP_DAC_READ_SEARCH")
    assert_echoes(world.socket(), b"x", ECHO)
    assert kernels_datagrams(world.host) == (1, 1)
    assert world.host.run("cat", "/proc/net/ip_tables_names") == ""


def test_the_dockerfile_names_what_exists():
    text = (DEPLOY / "Dockerfile").read_text().replace("\\\n", "")
    builds, installs = re.findall(r"^RUN (.*)", text, re.MULTILINE)
    folder = re.search(r"^COPY --from=build /src/(\S+)/udpdk_\*\.deb", text, re.MULTILINE)[1]
    assert f"ls {folder}/*." in (ROOT / builds).read_text()
    subprocess.run(["sh", "-n", "-c", installs], check=True)
    drivers = re.search(r'DRIVERS="(.*)"', text)[1].split()
    installed = output_of("dpkg-query", "-Wf", "${Package}\n", "librte-net-*").split()
    assert {name.rstrip("0123456789") for name in drivers} <= {
        name.rstrip("0123456789") for name in installed
    }


def test_the_compose_file(world, kernels_address, start):
    printed = output_of("docker-compose", "-f", DEPLOY / "compose.yaml", "config")
    services = yaml.safe_load(printed)["services"]
    build = services["daemon"]["build"]
    assert Path(build["context"], build["dockerfile"]).samefile(DEPLOY / "Dockerfile")
    assert services["program"]["network_mode"] == "service:daemon"

    sandbox = from_service(services["daemon"])
    daemon = start(sandbox)
    assert_recovers(daemon, "process")
    check = services["daemon"]["healthcheck"]["test"][1:]
    enter = ["nsenter", "--target", daemon.pid(), "--mount", "--pid", "--root"]
    assert "port0" in output_of(*enter, *sandbox.setpriv(), *check, PATH=f"{PREFIX}/bin:/usr/bin")
    program = start(from_service(services["program"]))
    program.process.wait_for_text("listening")
    assert_echoes_without_the_kernel(world)
    assert "udpdk_up{" in get(world.host, "/metrics")[1]
    program.end()
    daemon.end()


def start_pod(world, start, pod, host, poller):
    daemon = start(pod.sandbox(pod.daemon, world.folder), host)
    assert_recovers(daemon, poller)
    for probe in "startupProbe", "livenessProbe":
        await_health(host, **pod.daemon[probe]["httpGet"])
    program = start(pod.sandbox(pod.program, world.folder), host)
    program.process.wait_for_text("listening")
    return daemon, program


def test_the_pod_on_macvlan(world, start):
    pod, host = Pod("pod-macvlan.yaml"), world.new_host()
    cni = json.loads(pod.network["spec"]["config"])
    world.host.ip(
        f"link add net1 link eth0 netns {host.name} type {cni['type']} mode {cni['mode']}"
    )
    host.ip(f"address add {cni['ipam']['addresses'][0]['address']} dev net1")
    host.ip("link set net1 up")
    daemon, program = start_pod(world, start, pod, host, "process")
    assert_echoes_without_the_kernel(world, host)
    program.end()
    daemon.end()


def test_the_sriov_pod_has_what_a_secondary_process_needs(world, start):
    """memif stands in for the function. test_qemu.py has these capabilities on vfio-pci."""
    pod = Pod("pod-sriov.yaml")
    pod.files["udpdk.ini"] = re.sub(r"\$PCIDEVICE_\w+", "memif:/run/link", pod.files["udpdk.ini"])
    daemon, program = start_pod(world, start, pod, world.host, "secondary process")
    assert world.ping("-n 10", f"memif:/proc/{daemon.pid()}/root/run/link")["received"] == 10
    program.end()
    daemon.end()


def test_the_sriov_pod_reads_its_resources_variable(world, start):
    pod = Pod("pod-sriov.yaml")
    resource = pod.network["metadata"]["annotations"]["k8s.v1.cni.cncf.io/resourceName"]
    assert pod.daemon["resources"]["limits"][resource] == 1
    variable = "PCIDEVICE_" + re.sub("[./]", "_", resource).upper()
    for value, fault in ("", "is not set"), ("ffff:ff:1f.7", "no such PCI device"):
        sandbox = pod.sandbox(pod.daemon, world.folder)
        sandbox.options += ["--setenv", variable, value]
        daemon = start(sandbox).process
        assert daemon.popen.wait(PATIENCE) == 1
        assert f"device = ${variable}: " in daemon.stderr and fault in daemon.stderr
