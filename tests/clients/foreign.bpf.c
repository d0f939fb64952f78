/* SPDX-License-Identifier: BSD-3-Clause */
/* Somebody else's XDP program. */
#include <linux/bpf.h>

#include <bpf/bpf_helpers.h>

int foreign(struct xdp_md *context);

SEC("xdp")
int foreign(struct xdp_md *context)
{
    (void)context;
    return XDP_PASS;
}

char licence[] SEC("license") = "BSD-3-Clause";
