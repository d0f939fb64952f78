"""Which flows udpdk takes to be untouched. The kernel must then carry each of them unchanged."""

import itertools
import os
import random
import subprocess
from typing import NamedTuple

import firewalls
import pytest
from beside import add_second_link, give_the_kernel_our_addresses
from firewalls import chain, iptables, nft
from frames import OURS, OURS6, PEERS, PEERS6
from world import PATIENCE, add_address, inside

from bench.lab import BUILD

SECOND, OTHER = "192.0.2.11", "192.0.2.130"


class Flow(NamedTuple):
    ours: str
    port: int
    peer: str
    peer_port: int

    @property
    def v4(self):
        return "." in self.ours


PAIRS = [*itertools.product([OURS, SECOND], [PEERS, OTHER]), (OURS6, PEERS6)]
FLOWS = [Flow(a, p, b, q) for a, b in PAIRS for p in (53, 9000, 9001) for q in (7, 9000)]


class Survey:
    def __init__(self, world):
        give_the_kernel_our_addresses(world, ipv6=True)
        add_address(world.host, f"{SECOND}/24")
        add_address(world.peer, f"{OTHER}/24")
        self.host = world.host
        self.sockets = {end: world.socket(*end, world.host) for end in {f[:2] for f in FLOWS}}
        self.sockets |= {end: world.socket(*end) for end in {f[2:] for f in FLOWS}}
        self.serial = itertools.count()
        self.assert_carried(FLOWS)  # finds the neighbours

    def reasons(self):
        lines = "".join(" ".join(map(str, flow)) + "\n" for flow in FLOWS)
        with inside(self.host):
            text = subprocess.check_output(
                [BUILD / "tests/judge", "eth0"], input=lines, text=True, timeout=3 * PATIENCE
            )
        return dict(zip(FLOWS, text.splitlines(), strict=True))

    def assert_carried(self, flows):
        """As a new flow from either end, and as an established one."""
        for first, second in (slice(2), slice(2, 4)), (slice(2, 4), slice(2)):
            self.host.run("sh", "-c", "conntrack -F 2>/dev/null")
            for flow in flows:
                for source, sink in (flow[first], flow[second]), (flow[second], flow[first]):
                    payload = b"%d" % next(self.serial)
                    self.sockets[source].sendto(payload, sink)
                    data, sender = self.sockets[sink].recvfrom(99)
                    assert (data, sender[:2]) == (payload, source)

    def touched(self):
        found = {flow for flow, reason in self.reasons().items() if reason != "-"}
        self.assert_carried([flow for flow in FLOWS if flow not in found])
        return found

    def assert_touches(self, wanted):
        assert self.touched() == set(filter(wanted, FLOWS))


@pytest.fixture
def survey(world):
    return Survey(world)


def everything(_):
    return True


def nothing(_):
    return False


# fmt: off
NFTABLES = [
    (chain("input", "udp dport 9000 drop"), lambda f: f.port == 9000),
    (chain("output", "udp dport 9000 drop"), lambda f: f.peer_port == 9000),
    (chain("input", "tcp dport 9000 drop\nudp dport 9000 counter"), nothing),
    (chain("input", "udp sport 7 udp dport 53 drop"), lambda f: f[1::2] == (53, 7)),
    (chain("input", "udp dport > 9000 drop"), lambda f: f.port > 9000),
    (chain("input", "udp dport != 54-9000 drop"), lambda f: f.port != 9000),
    (chain("input", "udp dport { 50-53, 9001-65535 } drop"), lambda f: f.port != 9000),
    (chain("input", "udp dport != { 53, 9001 } drop"), lambda f: f.port == 9000),
    (chain("input", "ip saddr 192.0.2.128/25 drop"), lambda f: f.peer == OTHER),
    (chain("input", "ip saddr 192.0.0.0/16 drop"), lambda f: f.v4),
    (chain("input", f"ip daddr {SECOND} log"), lambda f: f.ours == SECOND),
    (chain("input", "ip6 saddr 2001:db8::/32 drop"), lambda f: not f.v4),
    (chain("input", f"ip saddr . udp dport {{ {OTHER} . 53, {PEERS} . 9000 }} drop"),
     lambda f: (f.peer, f.port) in [(OTHER, 53), (PEERS, 9000)]),
    (chain("input", "ip saddr . udp dport { 192.0.2.128/25 . 9000-9001 } drop"),
     lambda f: f.peer == OTHER and f.port != 53),
    (chain("input", "udp dport vmap { 53 : drop, 9000 : accept }\nudp sport 7 drop"),
     lambda f: f.port == 53 or f[1::2] == (9001, 7)),
    (chain("input", 'iifname != "eth0" drop\niifname "veth*" drop\niif lo drop'), nothing),
    (chain("output", 'oifname "e*" udp sport 53 drop'), lambda f: f.port == 53),
    (chain("input", "udp dport 53 limit rate 1/hour accept\nudp dport 53 drop"),
     lambda f: f.port == 53),
    (chain("input", "udp dport 53 udp length > 100 drop"), lambda f: f.port == 53),
    (chain("input", "ip ttl 1 accept\nmeta mark 5 drop"), nothing),
    (chain("output", "udp sport 53 ip dscp set 8"), lambda f: f.v4 and f.port == 53),
    (chain("output", "udp sport 53 ct state new drop"), lambda f: f.port == 53),
    (chain("input", "udp dport 53 ct state established drop"), lambda f: f.port == 53),
    (chain("output", "udp sport 53 notrack", priority=-300)
     + chain("postrouting", "udp sport 53 ct state untracked drop"), lambda f: f.port == 53),
    (chain("ingress device eth0", "udp dport 53 drop", table="netdev n"), lambda f: f.port == 53),
    (chain("ingress device lo", "", "drop", table="netdev n"), nothing),
    (chain("forward", "", "drop"), nothing),
    ("table inet t { counter n {}; quota q { over 1 bytes; }; }\n"
     + chain("input", "counter name n\nudp dport 53 quota name q drop"), lambda f: f.port == 53),
    (chain("input", "ip frag-off & 0x1fff != 0 drop"), nothing),
    (chain("input", "udp dport 53 ip frag-off & 0x4000 != 0 drop"),
     lambda f: f.v4 and f.port == 53),
    (chain("prerouting", "ip frag-off & 0x1fff != 0 drop", priority=-500), lambda f: f.v4),
    (chain("prerouting", "fib daddr . iif type != { local, broadcast, multicast } drop"), nothing),
    ("table inet t { flags dormant; chain c { type filter hook input priority 0; drop; }; }",
     nothing),
    ("table inet t { set s { type ipv4_addr; flags dynamic; }; }\n"
     + chain("input", "udp dport 53 ip saddr @s drop"), lambda f: f.v4 and f.port == 53),
    ("table inet t { set s { type ipv4_addr; }; }\n" + chain("input", "ip saddr @s drop"), nothing),
    (chain("prerouting", f"udp dport 7053 dnat ip to {OURS}:9000", kind="nat"),
     lambda f: f[:2] == (OURS, 9000)),
    (chain("prerouting", f"ip daddr 203.0.113.1 udp dport 53 dnat ip to {SECOND}", kind="nat"),
     lambda f: f[:2] == (SECOND, 53)),
    (chain("prerouting", f"udp dport 1 log meta mark set 1 dnat ip to {OURS}:9000", kind="nat"),
     lambda f: f[:2] == (OURS, 9000)),
    (chain("output", f"ip daddr 203.0.113.1 meta mark set 1\nudp dport 1 dnat ip to {OTHER}:7",
           kind="nat"), lambda f: f[2:] == (OTHER, 7)),
    (chain("prerouting", f"udp dport 1 dnat ip to {OTHER}:7", kind="nat"), nothing),
    (chain("output", "udp dport 1 redirect to 7", kind="nat"), nothing),
    (chain("prerouting", "iif lo udp dport 1 redirect to 9001", kind="nat"),
     lambda f: f.port == 9001),
    (chain("prerouting", f"tcp dport 53 dnat ip to {OURS}:9000", kind="nat"), nothing),
    (chain("postrouting", "ip saddr 172.17.0.0/16 masquerade", kind="nat"), nothing),
    (chain("postrouting", f"ip saddr {SECOND} masquerade", kind="nat"), lambda f: f.ours == SECOND),
]
IPTABLES = [
    ("*filter\n-A INPUT -p udp --dport 9000 -j DROP", lambda f: f.port == 9000),
    ("*filter\n-A OUTPUT -p udp ! --dport 8:9000 -j REJECT", lambda f: f.peer_port == 7),
    ("*filter\n-A INPUT ! -p udp -j DROP\n-A INPUT -i veth+ -j DROP\n-A INPUT -p udp", nothing),
    ("*filter\n-A INPUT -p udp -m multiport --dports 1:53,9001 -j DROP", lambda f: f.port != 9000),
    (f"*filter\n-A INPUT -m iprange --src-range {OTHER}-192.0.2.200 -j DROP",
     lambda f: f.peer == OTHER),
    (f"*filter\n:INPUT DROP\n-A INPUT -s {PEERS} -j ACCEPT", lambda f: f.peer == OTHER),
    ("*filter\n:a -\n-A INPUT -p udp --dport 53 -g a\n-A INPUT -p udp --sport 7 -j DROP",
     lambda f: f.port != 53 and f.peer_port == 7),
    ("*filter\n-A INPUT -p udp --dport 53 -m state --state NEW -j DROP", lambda f: f.port == 53),
    ("*filter\n-A INPUT -m mark --mark 1 -j DROP\n-A INPUT -m pkttype --pkt-type broadcast -j DROP",
     nothing),
    ("*filter\n-A INPUT -p udp --dport 53 -m length --length 999 -j DROP", lambda f: f.port == 53),
    ("*filter\n-A INPUT -p udp --dport 53 -m recent --set", lambda f: f.port == 53),
    ("*filter\n-A INPUT -f -j DROP\n-A OUTPUT ! -f -p udp --sport 53 -j DROP",
     lambda f: f.port == 53),
    ("*raw\n-A PREROUTING -f -j DROP", everything),
    ("*mangle\n-A OUTPUT -p udp --sport 53 -j MARK --set-mark 1", lambda f: f.port == 53),
    ("*raw\n-A PREROUTING -m rpfilter --invert -j DROP\n-A PREROUTING -j CT --notrack", nothing),
    (f"*nat\n-A PREROUTING -p udp --dport 7053 -j DNAT --to {OURS}:9000",
     lambda f: f[:2] == (OURS, 9000)),
    (f"*nat\n-A PREROUTING -p udp --dport 1 -m recent --rcheck -j DNAT --to {OURS}:9000",
     lambda f: f[:2] == (OURS, 9000)),
    (f"*nat\n-A OUTPUT -d 203.0.113.1 -p udp --dport 7 -j DNAT --to {OTHER}",
     lambda f: f[2:] == (OTHER, 7)),
    ("*nat\n-A PREROUTING -p udp --dport 1 -j REDIRECT --to-ports 9001", lambda f: f.port == 9001),
    ("*nat\n-A POSTROUTING -o eth0 -j MASQUERADE", everything),
]
# fmt: on


def test_nftables(survey):
    survey.assert_touches(nothing)
    for rules, wanted in NFTABLES:
        print(rules)
        nft(survey.host, "flush ruleset\n" + rules)
        survey.assert_touches(wanted)


def test_a_set_that_a_rule_fills_is_not_taken_as_it_is(survey):
    """It has no flag that says so if it is older than the rule."""
    nft(survey.host, "table inet t { set s { type ipv4_addr; }; }")
    nft(survey.host, chain("input", "udp dport 53 ip saddr @s drop"))
    survey.assert_touches(nothing)
    nft(survey.host, "add rule inet t input tcp dport 23 add @s { ip saddr }")
    survey.assert_touches(lambda flow: flow.v4 and flow.port == 53)


@pytest.mark.parametrize("back_end", ["nft", "legacy"])
def test_iptables(survey, back_end):
    for rules, wanted in IPTABLES:
        print(rules)
        iptables(survey.host, back_end, rules)
        survey.assert_touches(lambda flow, wanted=wanted: flow.v4 and wanted(flow))
        iptables(survey.host, back_end, rules.split("\n")[0] + "\n:INPUT ACCEPT" * ("*f" in rules))
    iptables(survey.host, back_end, f"*filter\n-A INPUT -s {PEERS6} -p udp --sport 7 -j DROP", True)
    survey.assert_touches(lambda flow: flow[2:] == (PEERS6, 7))


@pytest.mark.parametrize("back_end", ["nft", "legacy"])
def test_docker_and_ufw_leave_the_open_port(survey, back_end):
    firewalls.like_docker(survey.host, back_end)
    survey.assert_touches(nothing)
    firewalls.like_ufw(survey.host, back_end)
    survey.assert_touches(lambda flow: flow.port != 9000)
    assert "the policy of chain INPUT" in survey.reasons()[FLOWS[0]]


def test_firewalld_leaves_the_open_port(survey):
    firewalls.like_firewalld(survey.host)
    survey.assert_touches(lambda flow: flow.port != 9000)


def test_ipsec(survey):
    def policy(words):
        survey.host.ip("xfrm policy flush")
        survey.host.ip(f"xfrm policy add {words}")

    policy(f"dir out dst {OTHER} tmpl proto esp")
    survey.assert_touches(lambda flow: flow.peer == OTHER)
    policy(f"dir in src {PEERS6} proto udp dport 53 action block")
    survey.assert_touches(lambda flow: not flow.v4 and flow.port == 53)
    for harmless in "proto tcp tmpl proto esp", "mark 7 tmpl proto esp", "action allow":
        policy(f"dir out dst 192.0.2.0/24 {harmless}")
        survey.assert_touches(nothing)
    survey.host.ip("xfrm policy setdefault out block")
    survey.assert_touches(everything)


def test_tc(survey):
    def tc(words):
        survey.host.run("tc", *words.split())

    tc("qdisc add dev eth0 clsact")
    tc("qdisc add dev eth0 root pfifo")
    tc("filter add dev eth0 ingress protocol arp u32 match u32 0 0")
    survey.assert_touches(nothing)
    tc("filter add dev eth0 egress protocol ipv6 u32 match u32 0 0")
    survey.assert_touches(lambda flow: not flow.v4)
    tc("filter add dev eth0 ingress protocol ip u32 match u32 0 0")
    survey.assert_touches(everything)
    tc("qdisc del dev eth0 clsact")
    tc("qdisc replace dev eth0 root tbf rate 1mbit burst 10k latency 1ms")
    assert set(survey.reasons().values()) == {"eth0 has the qdisc tbf"}


def test_rp_filter(world, survey):
    add_second_link(world)
    world.host.ip(f"route add {OTHER} via 198.51.100.2")
    world.host.run("sysctl", "-q", "net.ipv4.conf.eth0.rp_filter=2")
    assert set(survey.reasons().values()) == {"-"}
    world.host.run("sysctl", "-q", "net.ipv4.conf.eth0.rp_filter=1")
    survey.assert_touches(lambda flow: flow.peer == OTHER)
    world.host.ip(f"route add {OTHER} dev eth0 table 7")
    world.host.ip(f"rule add from {SECOND} table 7")
    survey.assert_touches(lambda flow: flow[::2] == (OURS, OTHER))
    world.host.run("sysctl", "-q", "net.ipv4.conf.eth0.rp_filter=0")
    world.host.ip(f"address add {PEERS}/32 dev eth1")
    assert {flow.peer for flow, why in survey.reasons().items() if why != "-"} == {PEERS}


def test_more_rules_than_fit_err_towards_the_kernel(survey):
    strangers = ", ".join(f"10.{i // 256}.{i % 256}.1" for i in range(3000))
    nft(survey.host, chain("input", f"udp dport 53 ip saddr {{ {strangers}, {OTHER} }} drop"))
    survey.assert_touches(lambda flow: flow.v4 and flow.port == 53)
    nft(
        survey.host,
        chain("input", f"udp dport {{ {', '.join(map(str, range(1, 9999, 2)))} }} drop"),
    )
    assert survey.touched() >= {flow for flow in FLOWS if flow.port != 9000}


# fmt: off
MATCHES = [
    "udp dport 53", "udp dport != 9000", "udp sport 7", "udp sport { 53, 9000 }",
    "udp dport 9000-9001", f"ip saddr {PEERS}", f"ip daddr != {SECOND}", "ip daddr 192.0.2.128/25",
    "ip saddr 192.0.2.0/28", "ct state new", "ct state established", "meta mark 1",
    'iifname "eth0"', 'oifname "eth0"', "numgen inc mod 2 0", "udp length > 9",
    f"ip saddr . udp dport {{ {OTHER} . 53, {OURS} . 9000 }}", "fib daddr type local",
]
# fmt: on


def random_rules(dice, callees):
    verdicts = ["accept", "accept", "return", "drop"]
    verdicts += [f"{verb} {callee}" for verb in ("jump", "goto") for callee in callees]
    return "\n".join(
        " ".join([*dice.sample(MATCHES, dice.randint(1, 3)), dice.choice(verdicts)])
        for _ in range(dice.randint(1, 5))
    )


def test_random_rule_sets_never_touch_what_is_called_untouched(survey):
    sizes = set()
    for seed in range(int(os.environ.get("SURVEY_SEEDS", 40))):
        dice = random.Random(seed)
        rules = "".join(
            f"table ip t {{\nchain {name} {{\n{random_rules(dice, callees)}\n}}\n}}\n"
            for name, callees in [("c", ""), ("b", "c"), ("a", "bc")]
        )
        for hook in "input", "output":
            policy = dice.choice(["accept", "accept", "drop"])
            rules += chain(hook, random_rules(dice, "abc"), policy, table="ip t")
        print(rules)
        nft(survey.host, "flush ruleset\n" + rules)
        sizes.add(len(survey.touched()))
    assert len(sizes) > 5
