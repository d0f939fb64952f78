"""Rule sets of the shapes that real hosts have. Each firewall opens UDP port 9000."""

import subprocess

from world import PATIENCE


def load(host, command, text):
    command = [*host.prefix, *command.split()]
    subprocess.run(command, input=text, text=True, check=True, timeout=3 * PATIENCE)


def nft(host, text):
    load(host, "nft -f -", text + "\n")


def counted(host):
    return int(host.run("nft", "list", "ruleset").partition("packets ")[2].split()[0])


def chain(hook, rules, policy="accept", kind="filter", table="inet t", priority=0):
    head = f"type {kind} hook {hook} priority {priority}; policy {policy};"
    return f"table {table} {{\nchain {hook.split()[0]} {{\n{head}\n{rules}\n}}\n}}\n"


def iptables(host, back_end, text, ipv6=False):
    load(host, f"ip{'6' * ipv6}tables-{back_end}-restore", text + "\nCOMMIT\n")


def like_docker(host, back_end):
    """A container's resolver."""
    iptables(
        host,
        back_end,
        """*nat
:to-resolver -
:from-resolver -
-A OUTPUT -d 127.0.0.11 -j to-resolver
-A POSTROUTING -d 127.0.0.11 -j from-resolver
-A to-resolver -d 127.0.0.11 -p udp --dport 53 -j DNAT --to-destination 127.0.0.11:9000
-A from-resolver -s 127.0.0.11 -p udp --sport 9000 -j SNAT --to-source :53""",
    )


def like_ufw(host, back_end):
    for ipv6 in False, True:
        family = (
            "-A early -m rt --rt-type 0 -j DROP\n-A early -p ipv6-icmp -j ACCEPT"
            if ipv6
            else "-A early -p udp --sport 67 --dport 68 -j ACCEPT\n-A early -j local-only"
        )
        iptables(
            host,
            back_end,
            f"""*filter
:INPUT DROP
:early -
:local-only -
:opened -
:noisy -
-A INPUT -j early
-A INPUT -j opened
-A INPUT -j noisy
-A early -i lo -j ACCEPT
-A early -m conntrack --ctstate RELATED,ESTABLISHED -j ACCEPT
-A early -m conntrack --ctstate INVALID -j DROP
{family}
-A local-only -m addrtype --dst-type LOCAL -j RETURN
-A local-only -j DROP
-A opened -p tcp --dport 22 -m recent --set
-A opened -p udp --dport 9000 -m comment --comment ours -j ACCEPT
-A noisy -m limit --limit 3/min -j LOG
-A OUTPUT -p udp -m conntrack --ctstate NEW -j ACCEPT""",
            ipv6,
        )


def like_firewalld(host):
    nft(
        host,
        """table inet zones {
    chain opened { udp dport 9000 ct state { new, untracked } accept; }
    chain zone {
        jump opened
        meta l4proto { icmp, ipv6-icmp } accept
        reject with icmpx admin-prohibited
    }
    chain early {
        type filter hook prerouting priority 10
        icmpv6 type { nd-router-advert, nd-neighbor-solicit } accept
        meta nfproto ipv6 fib saddr . mark . iif oif missing drop
    }
    chain in {
        type filter hook input priority 10
        ct state { established, related } accept
        ct status dnat accept
        iifname "lo" accept
        ct state invalid drop
        iifname "eth*" goto zone
        reject
    }
    chain out {
        type filter hook output priority 10
        ct state { established, related } accept
        ip6 daddr { ::/96, 2002::/24 } reject
    }
}""",
    )
