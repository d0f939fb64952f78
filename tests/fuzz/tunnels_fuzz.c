/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A frame's flow key and its segments; and the same bytes as GTP-U, whose header must survive being
 * written again.
 */
#include "tests/fuzz/harness.h"
#include "wire/flow_key.h"
#include "wire/gso.h"
#include "wire/gtpu.h"

static void cut(const uint8_t *data, size_t size, size_t transport)
{
    uint8_t headers[GSO_MAX_HEADERS];
    struct gso_frame frame;

    if (!gso_parse(data, size, transport, 7, &frame))
        return;

    size_t at = frame.header_length;

    while (at < size)
        at += gso_write_headers(&frame, at, headers);
    assert_int_equal(at, size);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static uint8_t written[2048];
    struct udpdk_gtpu first;
    struct udpdk_gtpu second;
    struct flow_key key;

    enum { TRANSPORT_IN_VXLAN = 84 };

    gso_checksum_is_unfinished(data, size);
    cut(data, size, 0);
    cut(data, size, TRANSPORT_IN_VXLAN);
    flow_key_of_frame(&key, data, size);
    assert_true(key.depth <= FLOW_MAX_DEPTH && (key.depth > 0 || !key.inner.has));
    if (!gtpu_read_fixed(data, size, size, &first) || gtpu_read_rest(data, size, &first) == 0)
        return 0;
    first.flags &= (uint8_t)~UDPDK_GTPU_HAS_OTHER;
    gtpu_write(written, &first);
    assert_true(gtpu_read_fixed(written, sizeof(written), size, &second));
    assert_int_equal(gtpu_read_rest(written, sizeof(written), &second), gtpu_size(&first));
    assert_memory_equal(&first, &second, offsetof(struct udpdk_gtpu, ran_container));
    return 0;
}
