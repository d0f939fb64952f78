/* SPDX-License-Identifier: BSD-3-Clause */
/* <udpdk/policy.h>. */
#include "lib/client/failover.h"
#include "lib/client/held_intents.h"
#include "lib/client/remote.h"
#include "lib/qos/commands.h"
#include "lib/socket/control.h"

#include <udpdk/policy.h>

/* In the heap, since a library that is dlopen()ed has little room for each thread. */
static pthread_key_t last_message;

static __attribute__((constructor)) void make_key(void)
{
    pthread_key_create(&last_message, free);
}

const char *udpdk_policy_error(void)
{
    const char *message = pthread_getspecific(last_message);

    return message ? message : "";
}

static int end(const struct call *call, int result, const struct problem *problem)
{
    char line[sizeof("line 4294967295: ")] = "";
    char *message;

    if (result < 0) {
        if (problem->line)
            snprintf(line, sizeof(line), "line %u: ", problem->line);
        free(pthread_getspecific(last_message));
        pthread_setspecific(last_message,
                            asprintf(&message, "%s%s", line, problem->text) < 0 ? NULL : message);
    }
    return (int)call_end(call, result);
}

static int admit(const struct call *call, struct problem *problem)
{
    return !call->shared || call_is_down(call) || owner_is_gone
               ? PROBLEM(problem, ENETDOWN, NULL, "udpdk is not running")
               : 0;
}

static int read_counters(int id, uint64_t *packets, uint64_t *bytes)
{
    if (!holder_is_client(this_holder))
        return policy_rule_counters((uint32_t)id, packets, bytes);

    struct client_answer answer =
        remote_exchange(&(struct client_request){REQUEST_RULE_COUNTERS, .number = id}, &(int){-1});

    if (answer.result == 0) {
        *packets = answer.packets;
        *bytes = answer.bytes;
    }
    return answer.result;
}

static int run(enum policy_command command, const void *bytes, size_t size)
{
    struct problem problem = {0};
    struct call call;

    if (!call_begin_on_instance(&call))
        return -1;

    int result = !bytes                       ? PROBLEM(&problem, EFAULT, NULL, "the text is NULL")
                 : command == POLICY_COMMANDS ? PROBLEM(&problem, EINVAL, NULL, "unknown flags")
                                              : admit(&call, &problem);

    if (result == 0)
        result = holder_is_client(this_holder)
                     ? remote_change_policy(
                           (struct client_request){REQUEST_POLICY, .number = (int)command}, bytes,
                           size, &problem)
                     : policy_run(command, bytes, size, &problem);
    return end(&call, result, &problem);
}

static int run_text(enum policy_command command, const char *text)
{
    return run(command, text, text ? strlen(text) : 0);
}

int udpdk_rule_add(const char *rule)
{
    return run_text(POLICY_RULE_ADD, rule);
}

int udpdk_rule_del(const char *rule)
{
    return run_text(POLICY_RULE_DEL, rule);
}

int udpdk_rule_load(const void *contents, size_t size, int flags)
{
    return run(flags == 0                     ? POLICY_RULE_LOAD
               : flags == UDPDK_RULES_REPLACE ? POLICY_RULE_REPLACE
                                              : POLICY_COMMANDS,
               contents, size);
}

int udpdk_rule_counters(int id, uint64_t *packets, uint64_t *bytes)
{
    struct problem problem = {0};
    struct call call;

    if (!call_begin_on_instance(&call))
        return -1;

    int result = admit(&call, &problem);

    if (result == 0 &&
        read_counters(id, packets ? packets : &(uint64_t){0}, bytes ? bytes : &(uint64_t){0}) < 0)
        result = PROBLEM(&problem, ENOENT, NULL, "there is no rule %d", id);
    return end(&call, result, &problem);
}

int udpdk_slice_add(const char *slice)
{
    return run_text(POLICY_SLICE_ADD, slice);
}

int udpdk_slice_del(const char *name)
{
    return run_text(POLICY_SLICE_DEL, name);
}

int udpdk_intent(const void *contents, size_t size)
{
    return run(POLICY_INTENT, contents, size);
}

int udpdk_intent_hold(const void *contents, size_t size)
{
    struct problem problem = {0};
    struct call call;

    if (!call_begin_on_instance(&call))
        return -1;

    int result =
        contents ? admit(&call, &problem) : PROBLEM(&problem, EFAULT, NULL, "the text is NULL");

    /* Between two instances a client can still change what it holds. */
    if (contents && call.shared && failover_may_return())
        result = held_intents_change(contents, size, &problem);
    else if (result == 0)
        result = policy_hold(contents, size, this_holder, &problem);
    return end(&call, result, &problem);
}

int udpdk_overflow_set(const char *nodes)
{
    return run_text(POLICY_OVERFLOW, nodes);
}
