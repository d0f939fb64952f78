/* SPDX-License-Identifier: BSD-3-Clause */
/* `flow_keys FILE`: prints the flow key of each packet in a capture, as a line of JSON. */
#include "apps/common/cli.h"
#include "lib/base/json.h"
#include "wire/flow_key.h"

#include <pcap/pcap.h>
#include <stdlib.h>

static json_t *number_if(bool is_there, uint32_t number)
{
    return is_there ? json_integer(number) : json_null();
}

static json_t *describe(const struct flow_level *level)
{
    bool has_ports = level->has & LEVEL_PORTS;

    if (!level->has)
        return json_null();
    return json_pack("[ooiioo]", json_address(&level->source), json_address(&level->destination),
                     level->protocol, level->dscp, number_if(has_ports, level->source_port),
                     number_if(has_ports, level->destination_port));
}

int main(int argc, char **argv)
{
    char error[PCAP_ERRBUF_SIZE];
    pcap_t *capture = argc == 2 ? pcap_open_offline(argv[1], error) : NULL;
    struct pcap_pkthdr header;
    struct flow_key key;

    if (!capture)
        usage_error("give a capture");

    /* Linux's cooked header ends as Ethernet's does, and is two bytes longer. */
    unsigned skipped = pcap_datalink(capture) == DLT_LINUX_SLL ? 2 : 0;

    for (const u_char *frame; (frame = pcap_next(capture, &header)) != NULL;) {
        flow_key_of_frame(&key, frame + skipped, header.caplen - skipped);
        print_json(stdout, json_pack("{s:o, s:o, s:o, s:o, s:o, s:o, s:i}", "outer",
                                     describe(&key.outer), "inner", describe(&key.inner), "vni",
                                     number_if(key.has & KEY_VNI, key.vni), "teid",
                                     number_if(key.has & KEY_GTPU, key.teid), "gtp_type",
                                     number_if(key.has & KEY_GTPU, key.gtp_type), "qfi",
                                     number_if(key.has & KEY_QFI, key.qfi), "vlan", key.vlan));
    }
    pcap_close(capture);
    return EXIT_SUCCESS;
}
