/* SPDX-License-Identifier: BSD-3-Clause */
/* A request on the control socket. A capture's filter that is accepted is also run. */
#include "lib/control/request.h"
#include "poller/base/dpdk.h"
#include "tests/fuzz/harness.h"

#include <pcap/pcap.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static struct control_request request;
    const struct tap_config *tap = &request.tap;

    assert_null(dpdk_load());
    if (control_request_read(&request, (const char *)data, size, &(struct problem){0}) < 0 ||
        request.verb != VERB_CAPTURE)
        return 0;
    assert_in_range(tap->snap_length, 1, TAP_MAX_BYTES);
    if (tap->filter_length > 0)
        pcap_offline_filter(
            &(struct bpf_program){tap->filter_length, (struct bpf_insn *)tap->filter},
            &(struct pcap_pkthdr){.caplen = (uint32_t)size, .len = (uint32_t)size}, data);
    return 0;
}
