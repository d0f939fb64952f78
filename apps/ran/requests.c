/* SPDX-License-Identifier: BSD-3-Clause */
#include "apps/ran/requests.h"

enum { ONLY_RULE = 1, PRECEDENCE = 255, GATES_OPEN = 0 };
enum { REPORT_PERIOD_S = 60, REPORT_BYTES = 100 << 20 };

/* As DNS writes a name (TS 23.003, clause 9.1). */
static void add_network_instance(const char *name, struct pfcp_writer *out)
{
    size_t opened = pfcp_open(out, IE_NETWORK_INSTANCE);

    do {
        size_t length = strcspn(name, ".");

        pfcp_put(out, length, 1);
        pfcp_put_bytes(out, name, length);
        name += length;
    } while (*name++);
    pfcp_close(out, opened);
}

static void add_pdr(const struct peering *peering, uint32_t number, unsigned id,
                    struct pfcp_writer *out)
{
    bool is_uplink = id == UPLINK_RULE;
    uint64_t address_flags = HAS_V4 | (is_uplink ? 0 : UE_IS_DESTINATION);
    size_t pdr = pfcp_open(out, IE_CREATE_PDR);

    pfcp_add(out, IE_PDR_ID, id, 2);
    pfcp_add(out, IE_PRECEDENCE, PRECEDENCE, 4);

    size_t pdi = pfcp_open(out, IE_PDI);

    pfcp_add(out, IE_SOURCE_INTERFACE, is_uplink ? INTERFACE_ACCESS : INTERFACE_CORE, 1);
    if (is_uplink && peering->upf_chooses_teids)
        pfcp_add(out, IE_F_TEID, F_TEID_CHOOSE | F_TEID_V4, 1);
    else if (is_uplink)
        pfcp_add_f_teid(out, peering->teid_base + ue_id(number), ip_addr_v4(peering->n3),
                        (struct ip_addr){{0}});
    add_network_instance(peering->plan->dnn, out);
    pfcp_add(out, IE_UE_ADDRESS,
             address_flags << 32 | ntohl(plan_ue_address(peering->plan, number)), 5);
    pfcp_close(out, pdi);
    if (is_uplink)
        pfcp_add(out, IE_OUTER_HEADER_REMOVAL, REMOVE_GTPU_V4, 1);
    pfcp_add(out, IE_FAR_ID, id, 4);
    pfcp_add(out, IE_URR_ID, ONLY_RULE, 4);
    pfcp_add(out, IE_QER_ID, ONLY_RULE, 4);
    pfcp_close(out, pdr);
}

/* The downlink waits for the gNB's tunnel, which the modification brings. */
static void add_fars(const struct plan *plan, struct pfcp_writer *out)
{
    size_t far = pfcp_open(out, IE_CREATE_FAR);

    pfcp_add(out, IE_FAR_ID, UPLINK_RULE, 4);
    pfcp_add(out, IE_APPLY_ACTION, ACTION_FORWARD << 8, 2);

    size_t forwarding = pfcp_open(out, IE_FORWARDING);

    pfcp_add(out, IE_DESTINATION_INTERFACE, INTERFACE_CORE, 1);
    add_network_instance(plan->dnn, out);
    pfcp_close(out, forwarding);
    pfcp_close(out, far);

    far = pfcp_open(out, IE_CREATE_FAR);
    pfcp_add(out, IE_FAR_ID, DOWNLINK_RULE, 4);
    pfcp_add(out, IE_APPLY_ACTION, ACTION_BUFFER << 8, 2);
    pfcp_close(out, far);
}

static void add_urr_and_qer(const struct plan *plan, struct pfcp_writer *out)
{
    size_t rule = pfcp_open(out, IE_CREATE_URR);

    pfcp_add(out, IE_URR_ID, ONLY_RULE, 4);
    pfcp_add(out, IE_MEASUREMENT_METHOD, MEASURE_VOLUME, 1);
    pfcp_add(out, IE_REPORTING_TRIGGERS, TRIGGER_PERIOD | TRIGGER_VOLUME_THRESHOLD, 3);
    pfcp_add(out, IE_MEASUREMENT_PERIOD, REPORT_PERIOD_S, 4);

    size_t threshold = pfcp_open(out, IE_VOLUME_THRESHOLD);

    pfcp_put(out, 1, 1); /* of both directions together */
    pfcp_put(out, REPORT_BYTES, 8);
    pfcp_close(out, threshold);
    pfcp_close(out, rule);

    rule = pfcp_open(out, IE_CREATE_QER);
    pfcp_add(out, IE_QER_ID, ONLY_RULE, 4);
    pfcp_add(out, IE_GATE_STATUS, GATES_OPEN, 1);
    if (plan->mbr_kbps) {
        size_t rates = pfcp_open(out, IE_MBR);

        pfcp_put(out, plan->mbr_kbps, MBR_SIZE);
        pfcp_put(out, plan->mbr_kbps, MBR_SIZE);
        pfcp_close(out, rates);
    }
    pfcp_add(out, IE_QFI, SESSION_QFI, 1);
    pfcp_close(out, rule);
}

static void add_tunnel(const struct peering *peering, uint32_t number, struct pfcp_writer *out)
{
    size_t far = pfcp_open(out, IE_UPDATE_FAR);

    pfcp_add(out, IE_FAR_ID, DOWNLINK_RULE, 4);
    pfcp_add(out, IE_APPLY_ACTION, ACTION_FORWARD << 8, 2);

    size_t forwarding = pfcp_open(out, IE_UPDATE_FORWARDING);

    pfcp_add(out, IE_DESTINATION_INTERFACE, INTERFACE_ACCESS, 1);
    add_network_instance(peering->plan->dnn, out);

    size_t header = pfcp_open(out, IE_OUTER_HEADER_CREATION);

    pfcp_put(out, CREATE_GTPU_V4, 2);
    pfcp_put(out, ue_id(number), 4);
    pfcp_put_bytes(out, &peering->gnb, sizeof(peering->gnb));
    pfcp_close(out, header);
    pfcp_close(out, forwarding);
    pfcp_close(out, far);
}

void request_write(const struct peering *peering, uint8_t type, uint32_t sequence, uint32_t number,
                   const struct ue *ue, struct pfcp_writer *out)
{
    pfcp_begin(out, type, type > PFCP_ESTABLISHMENT ? ue->seid : 0, sequence);
    if (type <= PFCP_ESTABLISHMENT)
        pfcp_add_node_id(out, ip_addr_v4(peering->smf));
    if (type == PFCP_ASSOCIATION_SETUP) {
        pfcp_add(out, IE_RECOVERY_TIME, peering->started_at, 4);
    } else if (type == PFCP_ESTABLISHMENT) {
        pfcp_add_f_seid(out, ue_id(number), ip_addr_v4(peering->smf));
        add_pdr(peering, number, UPLINK_RULE, out);
        add_pdr(peering, number, DOWNLINK_RULE, out);
        add_fars(peering->plan, out);
        add_urr_and_qer(peering->plan, out);
        pfcp_add(out, IE_PDN_TYPE, PDN_IPV4, 1);
    } else if (type == PFCP_MODIFICATION) {
        add_tunnel(peering, number, out);
    }
}
