"""An SMF and a gNB made of Scapy's layers, and a Linux host as the data network."""

import contextlib
import itertools
import json
import select
import signal
import socket
import struct
import subprocess
import time

from frames import OURS, PEERS
from scapy.contrib import pfcp as p
from scapy.contrib.gtp import GTP_U_Header, GTPPDUSessionContainer
from scapy.layers.inet import ICMP, IP
from scapy.packet import Raw
from scapy.utils import wrpcap
from world import PATIENCE, SO_RCVBUFFORCE, add_address, output_of

from bench.lab import program, wait_for

UE, DN, UE6, DN6 = "10.60.0.1", "198.51.100.2", "2001:db8:60:1::7", "2001:db8:6::2"
POOLS = "10.60.0.0/16, 2001:db8:60::/48"
ACCEPTED = 1
ETH_P_ALL = 3


def raw(kind, *parts):
    value = b"".join(map(bytes, parts))
    return Raw(struct.pack("!HH", kind, len(value)) + value)


def blame(answer):
    """The cause, and the offending element or the failed rule's id."""
    rules = [rule.pdr_id or rule.far_id or rule.qer_id for rule in every(answer, p.IE_FailedRuleId)]
    return cause(answer), *(ie.type for ie in every(answer, p.IE_OffendingIE)), *rules


def pdr(number, far, *pdi, precedence=100, more=(), source="Access", kind=p.IE_CreatePDR):
    return kind(
        IE_list=[
            p.IE_PDR_Id(id=number),
            p.IE_Precedence(precedence=precedence),
            p.IE_PDI(IE_list=[p.IE_SourceInterface(interface=source), *pdi]),
            *([p.IE_OuterHeaderRemoval(header="GTP-U/UDP/IPv4")] if source == "Access" else []),
            p.IE_FAR_Id(id=far),
            *more,
        ]
    )


def far(number, teid=None, peer=PEERS, update=False, to=None, more=(), **action):
    forwarding = [p.IE_DestinationInterface(interface=to or ("Access" if teid else "Core")), *more]
    if teid:
        end = {"GTPUUDPIPV6": 1, "ipv6": peer} if ":" in peer else {"GTPUUDPIPV4": 1, "ipv4": peer}
        forwarding.append(p.IE_OuterHeaderCreation(TEID=teid, **end))
    group = p.IE_UpdateForwardingParameters if update else p.IE_ForwardingParameters
    return (p.IE_UpdateFAR if update else p.IE_CreateFAR)(
        IE_list=[
            p.IE_FAR_Id(id=number),
            p.IE_ApplyAction(**(action or {"FORW": 1})),
            *([] if action and not teid else [group(IE_list=forwarding)]),
        ]
    )


def qer(number, *more, kind=p.IE_CreateQER, **gates):
    return kind(IE_list=[p.IE_QER_Id(id=number), p.IE_GateStatus(**gates), *more])


def urr(number):
    method = p.IE_MeasurementMethod(VOLUM=1)
    return p.IE_CreateURR(IE_list=[p.IE_URR_Id(id=number), method, p.IE_ReportingTriggers()])


def tunnel(teid):
    return p.IE_FTEID(V4=1, TEID=teid, ipv4=OURS)


def ue(address=UE):
    return p.IE_UE_IP_Address(V4=1, ipv4=address)


def plain_rules(teid=1, address=None, more=()):
    """Up by `teid`, and down by 100 more."""
    address = address or ue()
    return [
        pdr(1, 1, tunnel(teid), address, more=more),
        pdr(2, 2, address, source="Core", more=more),
        far(1),
        far(2, 100 + teid),
    ]


def every(group, kind):
    return [ie for ie in group.IE_list if isinstance(ie, kind)]


def one(group, kind):
    (found,) = every(group, kind)
    return found


def cause(answer):
    return one(answer, p.IE_Cause).cause


def ping(source=UE, sequence=1, destination=DN):
    return IP(src=source, dst=destination) / ICMP(id=7, seq=sequence) / b"there and back"


class Core:
    """All that is around a UPF. `own` and `peer` are the two ends of N3 and N4."""

    def __init__(self, world, upf, own=OURS, peer=PEERS):
        self.upf, self.own, self.peer = upf, own, peer
        self.n4, self.n3 = world.socket(peer, 8805), world.socket(peer, 2152)
        self.prober = world.socket(peer)
        self.sequence = itertools.count(1)
        self.requests = []  # the UPF's own, which have come while an answer was awaited
        self.answered = set()
        self.node = p.IE_NodeId(id_type="IPv4", ipv4=PEERS)

    def message(self, kind, *elements, seid=None):
        header = p.PFCP(S=seid is not None, seid=seid, seq=next(self.sequence))
        return bytes(header / kind(IE_list=list(elements)))

    def receive(self, deadline):
        """The UPF's heartbeats would keep the socket's own timeout from ending a wait."""
        assert time.monotonic() < deadline, "the awaited message has not come"
        return p.PFCP(self.n4.recv(65536))

    def await_heartbeat(self):
        """Repeats its request, which an instance that is dying may yet take."""
        request = self.message(p.PFCPHeartbeatRequest, p.IE_RecoveryTimeStamp())

        def is_answered():
            self.prober.sendto(request, (self.own, 8805))
            return select.select([self.prober], [], [], 0.1)[0]

        wait_for(is_answered, "a heartbeat's answer")

    def exchange(self, request):
        self.n4.sendto(request, (self.own, 8805))
        deadline = time.monotonic() + PATIENCE
        while (answer := self.receive(deadline)).message_type in (1, 12, 56):
            self.requests.append(answer)
        assert answer.seq == p.PFCP(request[:16]).seq
        return answer

    def request(self, kind):
        """The UPF's next request of that type that has had no reply."""
        deadline = time.monotonic() + PATIENCE
        while True:
            request = self.requests.pop(0) if self.requests else self.receive(deadline)
            if request.message_type == kind and request.seq not in self.answered:
                return request

    def reply(self, request, kind, *elements, seid=None):
        header = p.PFCP(S=seid is not None, seid=seid, seq=request.seq)
        self.n4.sendto(bytes(header / kind(IE_list=list(elements))), (self.own, 8805))
        self.answered.add(request.seq)
        return request

    def report(self):
        """Answers the next session report, and returns it."""
        accepted = p.IE_Cause(cause=ACCEPTED)
        return self.reply(self.request(56), p.PFCPSessionReportResponse, accepted, seid=1)

    def ctl(self, *words):
        return output_of(program("ctl"), *words).rstrip()

    def sessions(self):
        return json.loads(self.ctl("sessions", "--json"))["sessions"]

    def ask(self, kind, *elements, seid=None):
        return self.exchange(self.message(kind, *elements, seid=seid))

    def associate(self):
        answer = self.ask(p.PFCPAssociationSetupRequest, self.node, p.IE_RecoveryTimeStamp())
        assert cause(answer) == ACCEPTED
        return answer

    def establishment(self, *rules):
        ours = {"v6": 1, "ipv6": self.peer} if ":" in self.peer else {"v4": 1, "ipv4": self.peer}
        f_seid = p.IE_FSEID(seid=77, **ours)
        return self.message(p.PFCPSessionEstablishmentRequest, self.node, f_seid, *rules, seid=0)

    def establish(self, *rules):
        answer = self.exchange(self.establishment(*rules))
        assert (cause(answer), answer.seid) == (ACCEPTED, 77)
        return one(answer, p.IE_FSEID).seid

    def modify(self, seid, *rules):
        answer = self.ask(p.PFCPSessionModificationRequest, *rules, seid=seid)
        assert cause(answer) == ACCEPTED
        return answer

    def send_up(self, teid, packet, qfi=None):
        header = GTP_U_Header(gtp_type=255, teid=teid)
        if qfi is not None:
            header = GTP_U_Header(gtp_type=255, teid=teid, E=1, next_ex=0x85)
            header /= GTPPDUSessionContainer(type=1, QFI=qfi)
        self.n3.sendto(bytes(header / bytes(packet)), (self.own, 2152))

    def downlink(self):
        return GTP_U_Header(self.n3.recv(65536))

    def assert_pings(self, teid=1, down=101, source=UE):
        self.send_up(teid, ping(source))
        reply = self.downlink()
        assert (reply.teid, reply[IP].src, reply[IP].dst) == (down, DN, source)
        assert (reply[ICMP].type, bytes(reply[ICMP].payload)) == (0, b"there and back")
        return reply

    def await_counters(self, **expected):
        with contextlib.suppress(TimeoutError):
            wait_for(lambda: expected.items() <= counters(self.upf).items(), "counters")
        found = counters(self.upf)
        assert {name: found[name] for name in expected} == expected, {
            name: count for name, count in found.items() if count
        }


def counters(upf):
    before = len(upf.process.json_lines())
    upf.popen.send_signal(signal.SIGUSR1)
    return wait_for(lambda: upf.process.json_lines()[before:], "the counters")[-1]


def add_data_network(world):
    """Behind eth1. Returns its host, and the UPF's section for that link."""
    network = world.new_host()
    world.host.connect(network, "eth1")
    network.ip(f"address add {DN}/24 dev eth0")
    network.ip("route add default via 198.51.100.1")
    add_address(network, f"{DN6}/64")
    network.ip("-6 route add default via 2001:db8:6::1")
    return network, "ip_addr = 198.51.100.1/24\nip6_addr = 2001:db8:6::1/64\n"


def start_upf(world, device, more="", app="", pool=POOLS, n4=OURS, **settings):
    more += f"\n[app]\nn4_addr = {n4}\nue_pool = {pool}\n{app}"
    upf = world.app("upf", "", device, more=more, **settings)
    upf.process.wait_for_text("listening")
    return upf


def start_core(world, device="packet:eth0", route=None, n6_mtu=1500, n3="", **settings):
    """With a `route` for N3, all else goes to the data network. `n3` has more keys of its port."""
    network, keys = add_data_network(world)
    n6 = f"[port1]\ndevice = {device.replace('eth0', 'eth1')}\n{keys}mtu = {n6_mtu}\n"
    more = f"route = {route}\n{n6}gateway = {DN}" if route else n6
    core = Core(world, start_upf(world, device, f"{n3}\n{more}", **settings))
    core.network = network
    return core


class Recording:
    """All frames at the peer's end of the link."""

    def __init__(self, world):
        self.path = world.folder / "link.pcap"
        self.wire = world.wire(ETH_P_ALL)
        self.wire.setsockopt(socket.SOL_SOCKET, SO_RCVBUFFORCE, 16 << 20)
        self.wire.setblocking(False)

    def stop(self):
        frames = []
        with contextlib.suppress(BlockingIOError):
            while True:
                frames.append(self.wire.recv(65536))
        wrpcap(str(self.path), frames, linktype=1)

    def fields(self, wanted, *names):
        """As tshark reads them: a list for each frame."""
        command = ["tshark", "-n", "-r", self.path, "-Y", wanted, "-o", "ip.check_checksum:true"]
        command += ["-dudp.port==9000,echo"]  # or a probe's random bytes may pass for RTCP
        command += ["-Tfields", *(f"-e{name}" for name in names)]
        text = subprocess.check_output(command, text=True, stderr=subprocess.DEVNULL)
        return [line.split("\t") for line in text.splitlines()]

    def assert_sound(self, pfcp_types, gtpu_types, among="ip"):
        """It has messages of these types, and tshark has no fault to find."""
        faults = "_ws.malformed", "_ws.expert.severity", "_ws.expert.message"
        rows = self.fields(f"(pfcp or gtp) and {among}", "pfcp.msg_type", "gtp.message", *faults)
        warning = 0x600000
        wrong = [r for r in rows if r[2] or any(int(s or 0) >= warning for s in r[3].split(","))]
        assert not wrong, wrong
        assert {int(row[0]) for row in rows if row[0]} >= pfcp_types
        assert {int(row[1], 0) for row in rows if row[1]} >= gtpu_types
