"""What systemd, Docker and Kubernetes would make of the files in deploy/, with bubblewrap.

Commands, users, capabilities, mounts and filters are all read from those files.
"""

import contextlib
import json
import re
import signal
import socket
import subprocess
from dataclasses import dataclass, field

import seccomp
import yaml
from world import PATIENCE, ROOT, output_of

from bench.lab import BUILD

DEPLOY = ROOT / "deploy"
PREFIX = "/usr/local"  # the build's, and so the unit's
HUGEPAGES = "/run/hugepages"  # the lab's
AF_XDP = 44

# The unit's keys that change nothing that a test could see, or that only systemd can apply.
NOT_APPLIED = set(
    """Type ExecReload Restart KillMode LimitNOFILE LimitMEMLOCK DeviceAllow SystemCallErrorNumber
    SystemCallArchitectures RestrictSUIDSGID LockPersonality""".split()
)
MOUNTS = {
    "ProtectSystem=strict": "",  # as is everything that no other key names
    "ProtectHome=yes": "",
    "ProtectKernelModules=yes": "",
    "ProtectKernelLogs=yes": "--ro-bind-try /dev/null /proc/kmsg",
    "ProtectControlGroups=yes": "--ro-bind /sys/fs/cgroup /sys/fs/cgroup",
    "ProtectKernelTunables=yes": "--ro-bind /proc/sys /proc/sys",
    "ProtectHostname=yes": "--unshare-uts",
    "PrivateTmp=yes": "--tmpfs /tmp",
    "DevicePolicy=closed": f"--bind {HUGEPAGES} /dev/hugepages",  # in bubblewrap's bare /dev
}


@dataclass
class Sandbox:
    command: list
    capabilities: list
    options: list = field(default_factory=list)  # bubblewrap's
    user: tuple = ()
    no_new_privileges: bool = False
    filter: str = "/dev/null"

    def setpriv(self):
        granted = "".join(f",+{name.lower().removeprefix('cap_')}" for name in self.capabilities)
        words = ["setpriv", f"--bounding-set=-all{granted}"]
        if self.user:
            words += [f"--inh-caps=-all{granted}", f"--ambient-caps=-all{granted}"]
            words += [f"--reuid={self.user[0]}", f"--regid={self.user[1]}", "--clear-groups"]
        return words + ["--no-new-privs"] * self.no_new_privileges

    def line(self, installed, command=None):
        """On the host's /usr, with udpdk from `installed`."""
        words = ["sh", "-c", f'exec "$@" 9<{self.filter}', "-", "bwrap", "--clearenv"]
        words += ["--setenv", "PATH", f"{PREFIX}/bin:/usr/bin", "--dev", "/dev", "--proc", "/proc"]
        words += ["--perms", "755", "--dir", "/etc", "--perms", "755", "--dir", "/etc/udpdk"]
        words += ["--perms", "755", "--dir", "/var", "--symlink", "/run", "/var/run"]
        for path in "/usr", "/bin", "/lib", "/lib64", "/sys", "/etc/ld.so.cache":
            words += ["--ro-bind-try", path, path]
        words += ["--ro-bind", installed, PREFIX, *self.options]
        return list(map(str, [*words, *self.setpriv(), *(command or self.command)]))


class Running:
    def __init__(self, world, line, host):
        self.process = world.run(line, host)
        world.stack.callback(self.kill)

    def pid(self):
        return int(output_of("pgrep", "-P", self.process.pid))

    def signal(self, number):
        subprocess.run(["kill", f"-{int(number)}", str(self.pid())], check=True)

    def end(self):
        self.signal(signal.SIGTERM)
        assert self.process.popen.wait(PATIENCE) == 0, self.process.stderr

    def kill(self):
        with contextlib.suppress(subprocess.CalledProcessError):
            if self.process.popen.poll() is None:
                self.signal(signal.SIGKILL)


def unit_settings():
    """Of [Service]. A key that is repeated has all its values."""
    text = (BUILD / "udpdk@.service").read_text().partition("[Service]")[2].partition("\n[")[0]
    settings = {}
    for key, value in re.findall(r"^(\w+)=(.*)", text, re.MULTILINE):
        settings.setdefault(key, []).extend(value.split())
    return settings


def system_calls(names):
    listing = output_of("systemd-analyze", "syscall-filter")
    groups = dict(re.findall(r"^(@\S+)\n((?: .*\n)+)", listing, re.MULTILINE))

    def expand(name):
        members = re.findall(r"^ +([@\w-]+)$", groups.get(name, ""), re.MULTILINE)
        return set().union(*map(expand, members)) if members else {name}

    return set().union(*map(expand, names))


def write_filter(settings, path):
    """Where systemd would fail a call, this kills, so that none goes unseen."""
    calls = system_calls(settings.pop("SystemCallFilter")) - {"socket"}
    rules = seccomp.SyscallFilter(seccomp.KILL_PROCESS)
    # DPDK's virtio driver tries it as it is loaded, and does without.
    rules.add_rule(seccomp.ERRNO(1), "iopl")

    def allow_without(call, argument, bits):
        calls.discard(call)
        rules.add_rule(seccomp.ALLOW, call, seccomp.Arg(argument, seccomp.MASKED_EQ, bits, 0))

    for name in settings.pop("RestrictAddressFamilies"):
        family = AF_XDP if name == "AF_XDP" else getattr(socket, name)
        rules.add_rule(seccomp.ALLOW, "socket", seccomp.Arg(0, seccomp.EQ, family))
    if settings.pop("MemoryDenyWriteExecute") == ["yes"]:
        write, execute = 2, 4
        allow_without("mmap", 2, write)
        allow_without("mmap", 2, execute)
        allow_without("mprotect", 2, execute)
    if settings.pop("RestrictNamespaces") == ["yes"]:
        calls -= {"setns", "unshare"}
    for call in calls:
        if seccomp.resolve_syscall(seccomp.Arch.NATIVE, call) >= 0:
            rules.add_rule(seccomp.ALLOW, call)
    with open(path, "wb") as file:
        rules.export_bpf(file)


def from_unit(config):
    """udpdk@site, with `config` as its file."""
    settings = {key: value for key, value in unit_settings().items() if key not in NOT_APPLIED}
    sandbox = Sandbox(
        [word.replace("%i", "site") for word in settings.pop("ExecStart")],
        settings.pop("CapabilityBoundingSet"),
        ["--ro-bind", config, "/etc/udpdk/site.ini", "--seccomp", 9],
        no_new_privileges=settings.pop("NoNewPrivileges") == ["yes"],
        filter=f"{config}.filter",
    )
    write_filter(settings, sandbox.filter)
    for path in settings.pop("ReadWritePaths"):
        sandbox.options += ["--bind", path, path]
    for key, (value,) in settings.items():
        sandbox.options += MOUNTS[f"{key}={value}"].split()
    sandbox.options += ["--remount-ro", "/"]
    return sandbox


def container(command, capabilities, options, is_read_only, **more):
    """Of the Dockerfile's image."""
    image = (DEPLOY / "Dockerfile").read_text().rpartition("\nFROM ")[2]
    options = [*options, "--unshare-pid", "--as-pid-1", "--unshare-ipc", "--unshare-uts"]
    options += ["--ro-bind", "/proc/sys", "/proc/sys"] + ["--remount-ro", "/"] * is_read_only
    for name, value in re.findall(r"^ENV (\w+)=(.*)", image, re.MULTILINE):
        options += ["--setenv", name, value]
    command = command or json.loads(re.search(r"^CMD (.*)", image, re.MULTILINE)[1])
    return Sandbox(command, capabilities, options, **more)


def from_service(service):
    """One of a compose file's, as `docker-compose config` prints it."""
    options = [word for path in service.get("tmpfs", []) for word in ("--tmpfs", path)]
    for volume in service["volumes"]:
        if isinstance(volume, dict):  # from Compose 2 on
            volume = f"{volume['source']}:{volume['target']}"
        options += ["--ro-bind", *volume.split(":")[:2]]
    assert service["cap_drop"] == ["ALL"]
    return container(
        service.get("command"),
        service.get("cap_add", []),
        options,
        service["read_only"],
        user=service["user"].split(":") if "user" in service else (),
        no_new_privileges="no-new-privileges:true" in service["security_opt"],
    )


class Pod:
    def __init__(self, name):
        found = {each["kind"]: each for each in yaml.safe_load_all((DEPLOY / name).read_text())}
        self.network, self.config_map = found["NetworkAttachmentDefinition"], found["ConfigMap"]
        self.spec = found["Pod"]["spec"]
        (self.daemon,), (self.program,) = self.spec["initContainers"], self.spec["containers"]
        annotations = found["Pod"]["metadata"]["annotations"]
        assert annotations["k8s.v1.cni.cncf.io/networks"] == self.network["metadata"]["name"]
        assert self.daemon["restartPolicy"] == "Always"
        self.files = self.config_map["data"]

    def mount(self, mount, folder):
        (volume,) = (each for each in self.spec["volumes"] if each["name"] == mount["name"])
        if "emptyDir" in volume:
            source = {"Memory": ["--tmpfs"], "HugePages": ["--bind", HUGEPAGES]}
            return [*source[volume["emptyDir"]["medium"]], mount["mountPath"]]
        assert volume["configMap"]["name"] == self.config_map["metadata"]["name"]
        options = []
        for name, text in self.files.items():
            (folder / name).write_text(text)
            (folder / name).chmod(0o644)
            options += ["--ro-bind", folder / name, f"{mount['mountPath']}/{name}"]
        return options

    def sandbox(self, spec, folder):
        security = spec["securityContext"]
        assert security["capabilities"]["drop"] == ["ALL"]
        return container(
            spec.get("command"),
            security["capabilities"].get("add", []),
            [word for mount in spec["volumeMounts"] for word in self.mount(mount, folder)],
            security["readOnlyRootFilesystem"],
            user=[security[key] for key in ("runAsUser", "runAsGroup") if key in security],
            no_new_privileges=not security["allowPrivilegeEscalation"],
        )
