/* SPDX-License-Identifier: BSD-3-Clause */
/* A request on the control socket. A capture's filter that is accepted is also run. */
#include "lib/control/request.h"
#include "tests/fuzz/harness.h"

#include <pcap/pcap.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static struct control_request request;
    const struct tap_wish *wish = &request.wish;

    if (control_request_read(&request, (const char *)data, size) || request.verb != ASK_FOR_CAPTURE)
        return 0;
    assert_in_range(wish->snap_length, 1, TAP_MAX_BYTES);
    if (wish->filter_length > 0)
        pcap_offline_filter(
            &(struct bpf_program){wish->filter_length, (struct bpf_insn *)wish->filter},
            &(struct pcap_pkthdr){.caplen = (uint32_t)size, .len = (uint32_t)size}, data);
    return 0;
}
