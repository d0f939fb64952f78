/* SPDX-License-Identifier: BSD-3-Clause */
/* A frame's flow key; and the same bytes as GTP-U, whose header must survive being written again.
 */
#include "tests/fuzz/harness.h"
#include "wire/flow_key.h"
#include "wire/gtpu.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static uint8_t written[2048];
    struct udpdk_gtpu first;
    struct udpdk_gtpu second;
    struct flow_key key;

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
