/* SPDX-License-Identifier: BSD-3-Clause */
#include "apps/upf/held.h"

#include "apps/common/timing.h"

#include <pthread.h>
#include <stdlib.h>
#include <sys/queue.h>

enum { SESSION_PACKETS = 256, ALL_BYTES = 64 << 20, NOTICE_TRIES = 4 };

#define NOTICE_GAP_NS NS_PER_SECOND

struct notice {
    STAILQ_ENTRY(notice) link;
    uint64_t seid;
    uint64_t due_at;
    uint32_t sequence;
    uint32_t pdr_id;
    unsigned tries;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static _Atomic size_t all_bytes;
static uint32_t last_sequence;
static STAILQ_HEAD(, notice) notices = STAILQ_HEAD_INITIALIZER(notices); /* by `due_at` */

bool held_add(struct session *session, struct arrival arrival, const void *bytes, size_t length)
{
    size_t size = sizeof(struct held_packet) + length;

    pthread_mutex_lock(&lock);

    bool has_room = session->held_count < SESSION_PACKETS && all_bytes + size <= ALL_BYTES;
    struct held_packet *packet = has_room ? malloc(size) : NULL;

    if (packet) {
        *packet = (struct held_packet){session->held, arrival, length};
        memcpy(packet->bytes, bytes, length);
        session->held = packet;
        session->held_count++;
        all_bytes += size;
    }
    pthread_mutex_unlock(&lock);
    return packet != NULL;
}

struct held_packet *held_take(struct session *session)
{
    struct held_packet *oldest = NULL;

    pthread_mutex_lock(&lock);
    for (struct held_packet *packet; (packet = session->held) != NULL; oldest = packet) {
        session->held = packet->next;
        packet->next = oldest;
    }
    session->held_count = 0;
    pthread_mutex_unlock(&lock);
    return oldest;
}

struct held_packet *held_free(struct held_packet *packet)
{
    struct held_packet *next = packet->next;

    all_bytes -= sizeof(*packet) + packet->length;
    free(packet);
    return next;
}

unsigned held_discard(struct session *session)
{
    unsigned count = 0;

    for (struct held_packet *packet = held_take(session); packet; packet = held_free(packet))
        count++;
    return count;
}

void notice_raise(struct session *session, uint32_t pdr_id)
{
    pthread_mutex_lock(&lock);

    struct notice *notice = session->notice ? NULL : malloc(sizeof(*notice));

    if (notice) {
        session->notice = last_sequence = last_sequence % PFCP_SEQUENCE_MASK + 1;
        session->is_notice_answered = false;
        *notice =
            (struct notice){.seid = session->seid, .sequence = session->notice, .pdr_id = pdr_id};
        STAILQ_INSERT_HEAD(&notices, notice, link);
    }
    pthread_mutex_unlock(&lock);
}

static void write_report(const struct session *session, const struct notice *notice,
                         struct pfcp_writer *report)
{
    pfcp_begin(report, PFCP_REPORT, session->smf_seid, notice->sequence);
    pfcp_add(report, IE_REPORT_TYPE, REPORT_DOWNLINK_DATA, 1);

    size_t opened = pfcp_open(report, IE_DOWNLINK_DATA_REPORT);

    pfcp_add(report, IE_PDR_ID, notice->pdr_id, 2);
    pfcp_close(report, opened);
}

in_addr_t notice_next(const struct table *table, uint64_t now_ns, struct pfcp_writer *report)
{
    in_addr_t smf = 0;

    pthread_mutex_lock(&lock);
    for (struct notice *notice;
         !smf && (notice = STAILQ_FIRST(&notices)) && notice->due_at <= now_ns;) {
        struct session *session = index_find(&table->by_seid, notice->seid);
        bool is_open =
            session && session->notice == notice->sequence && !session->is_notice_answered;

        STAILQ_REMOVE_HEAD(&notices, link);
        if (is_open && notice->tries++ < NOTICE_TRIES) {
            write_report(session, notice, report);
            smf = session->smf;
            notice->due_at = now_ns + NOTICE_GAP_NS;
            STAILQ_INSERT_TAIL(&notices, notice, link);
            continue;
        }
        if (is_open)
            session->notice = 0; /* the next packet tries again */
        free(notice);
    }
    pthread_mutex_unlock(&lock);
    return smf;
}

bool notice_settle(struct session *session, uint32_t sequence)
{
    pthread_mutex_lock(&lock);

    bool is_awaited =
        session->notice && session->notice == sequence && !session->is_notice_answered;

    session->is_notice_answered |= is_awaited;
    pthread_mutex_unlock(&lock);
    return is_awaited;
}
