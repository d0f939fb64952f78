/* SPDX-License-Identifier: BSD-3-Clause */
/* N4's lines in the log. */
#include "apps/upf/n4.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

enum { LINE_GAP_MS = 100, BURST_MS = 200 * LINE_GAP_MS };

void n4_log(struct n4 *n4, uint64_t now, const char *format, ...)
{
    char line[LOG_LINE_SIZE];
    va_list arguments;

    if (n4->log_due_at > now + BURST_MS) {
        n4->unlogged++;
        return;
    }
    n4->log_due_at = (n4->log_due_at > now ? n4->log_due_at : now) + LINE_GAP_MS;
    if (n4->unlogged > 0) {
        snprintf(line, sizeof(line), "%u lines were left out of the log", n4->unlogged);
        n4->io->log(line);
        n4->unlogged = 0;
    }
    va_start(arguments, format);
    vsnprintf(line, sizeof(line), format, arguments);
    va_end(arguments);
    n4->io->log(line);
}

static const char *request_name(uint8_t type)
{
    switch (type) {
    case PFCP_ASSOCIATION_SETUP:
        return "association setup";
    case PFCP_ASSOCIATION_UPDATE:
        return "association update";
    case PFCP_ASSOCIATION_RELEASE:
        return "association release";
    case PFCP_ESTABLISHMENT:
        return "establishment";
    case PFCP_MODIFICATION:
        return "modification";
    case PFCP_DELETION:
        return "deletion";
    case PFCP_PFD_MANAGEMENT:
        return "PFD management";
    default:
        return "session set request";
    }
}

/* The offending element, or the failed rule with the UE's address. */
static void print_culprit(FILE *file, const struct pfcp_fault *fault, const struct session *draft)
{
    static const char *const kinds[] = {"PDR", "FAR", "QER", "URR"};
    char text[PREFIX_TEXT_SIZE];

    if (fault->ie)
        fprintf(file, ", element %u %s", fault->ie,
                pfcp_ie_name(fault->ie) ? pfcp_ie_name(fault->ie) : "unknown");
    if (fault->cause != CAUSE_RULE_FAILURE)
        return;
    fprintf(file, ", %s %" PRIu32, kinds[fault->rule_kind], fault->rule_id);
    if (draft->ue4) {
        fprintf(file, " of %s", ip_addr_text(ip_addr_v4(draft->ue4), text));
    } else if (draft->ue6) {
        struct prefix ue = prefix_make(AF_INET6, &draft->ue6, 64);

        fprintf(file, " of %s", prefix_text(&ue, text));
    }
}

void n4_log_refusal(struct n4 *n4, struct ip_addr sender, const struct pfcp_message *request)
{
    const struct pfcp_fault *fault = &request->fault;
    FILE *file = fmemopen(n4->last_refusal, sizeof(n4->last_refusal), "w");
    char text[INET6_ADDRSTRLEN];

    if (!file)
        return;
    fprintf(file, "%s from %s: cause %u", request_name(request->type), ip_addr_text(sender, text),
            fault->cause);
    print_culprit(file, fault, n4->draft);
    fprintf(file, ": %s", fault->why ? fault->why : pfcp_cause_text(fault->cause));
    fclose(file);
    n4_log(n4, n4->now, "refused %s", n4->last_refusal);
}

static const char *node_text(const struct node_id *node, char text[MAX_NODE_ID])
{
    const uint8_t *name = node->bytes + 1;
    size_t length = 0;

    if (node->bytes[0] != NODE_FQDN)
        return ip_addr_text(ip_addr_make(node->bytes[0] == NODE_IPV4 ? AF_INET : AF_INET6, name),
                            text);
    /* The length of a label becomes a dot, and so does any byte that could harm a terminal. */
    for (size_t i = !isgraph(name[0]); i < node->length - 1; i++)
        text[length++] = (char)(isgraph(name[i]) ? name[i] : '.');
    text[length] = '\0';
    return text;
}

void n4_log_association(struct n4 *n4, const struct association *association, const char *event)
{
    char node[MAX_NODE_ID];
    char peer[INET6_ADDRSTRLEN];

    n4_log(n4, n4->now, "SMF %s at %s %s; sessions: %zu", node_text(&association->node, node),
           ip_addr_text(association->peer, peer), event, association->session_count);
}
