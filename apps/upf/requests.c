/* SPDX-License-Identifier: BSD-3-Clause */
#include "apps/upf/requests.h"

#include <stdlib.h>

enum { TRIES = 4, GAP_MS = 1000, LONG_GAP_MS = 5000, COUNTED_BITS = 0xfffff };

struct request *requests_begin(struct requests *requests, uint8_t type, struct ip_addr to)
{
    struct request *request =
        requests->count < REQUEST_WINDOW ? malloc(sizeof(*request) + PFCP_WRITER_SIZE) : NULL;

    if (!request)
        return NULL;
    do
        requests->sequence =
            (requests->sequence & ~COUNTED_BITS) | ((requests->sequence + 1) & COUNTED_BITS);
    while (requests->window[requests->sequence % REQUEST_WINDOW]);
    *request = (struct request){.to = to, .sequence = requests->sequence, .type = type};
    return request;
}

struct request *requests_keep(struct requests *requests, struct request *request,
                              const struct pfcp_writer *message)
{
    struct request *smaller = realloc(request, sizeof(*request) + message->length);

    request = smaller ? smaller : request;
    memcpy(request->bytes, message->bytes, request->length = message->length);
    requests->count++;
    return requests->window[request->sequence % REQUEST_WINDOW] = request;
}

bool request_try(struct request *request, uint64_t now)
{
    bool is_early = request->tries < TRIES;

    request->tries += is_early;
    request->due_at = now + (is_early ? GAP_MS : LONG_GAP_MS);
    return is_early || request->is_persistent;
}

struct request *requests_find(const struct requests *requests, const struct pfcp_message *response)
{
    struct request *request = requests->window[response->sequence % REQUEST_WINDOW];

    return request && request->sequence == response->sequence && request->type + 1 == response->type
               ? request
               : NULL;
}

void requests_end(struct requests *requests, struct request *request)
{
    requests->window[request->sequence % REQUEST_WINDOW] = NULL;
    requests->count--;
    free(request);
}

void requests_end_all(struct requests *requests)
{
    for (unsigned i = 0; requests->count > 0; i++)
        if (requests->window[i])
            requests_end(requests, requests->window[i]);
}
