/* SPDX-License-Identifier: BSD-3-Clause */
#include "lib/control/request.h"

#define MALFORMED "the request is malformed"

/* The index of the name that is `length` bytes of `text`, or `count`. */
static unsigned find_name(const char *const *names, unsigned count, const char *text, size_t length)
{
    unsigned i = 0;

    while (i < count && (strlen(names[i]) != length || memcmp(names[i], text, length) != 0))
        i++;
    return i;
}

static int read_instruction(json_t *given, struct sock_filter *instruction)
{
    json_int_t code, when_true, when_false, constant;

    if (json_unpack(given, "[IIII!]", &code, &when_true, &when_false, &constant) < 0)
        return -EINVAL;
    *instruction = (struct sock_filter){(uint16_t)code, (uint8_t)when_true, (uint8_t)when_false,
                                        (uint32_t)constant};

    bool fits = instruction->code == code && instruction->jt == when_true &&
                instruction->jf == when_false && instruction->k == constant;

    return fits ? 0 : -EINVAL;
}

static int read_filter(const json_t *filter, struct tap_config *tap, struct problem *problem)
{
    if (json_array_size(filter) > RTE_DIM(tap->filter))
        return PROBLEM(problem, EINVAL, NULL,
                       "the filter has over 4096 instructions; give a shorter one");
    tap->filter_length = (unsigned)json_array_size(filter);
    for (unsigned i = 0; i < tap->filter_length; i++)
        if (read_instruction(json_array_get(filter, i), &tap->filter[i]) < 0)
            return PROBLEM(problem, EINVAL, NULL, "the filter is malformed");
    if (!tap_filter_is_safe(tap))
        return PROBLEM(problem, EINVAL, NULL, "the filter might never end; do without protochain");
    return 0;
}

static int read_capture(struct control_request *request, json_t *arguments, struct problem *problem)
{
    json_int_t section = -1;
    json_int_t count = 0;
    json_int_t snap_length = TAP_MAX_BYTES;
    int traffic = true;
    int drops = false;
    json_t *filter = NULL;

    if (json_unpack(arguments, "{s?I, s?I, s?I, s?b, s?b, s?o!}", "port", &section, "count", &count,
                    "snap_length", &snap_length, "traffic", &traffic, "drops", &drops, "filter",
                    &filter) < 0 ||
        section < -1 || section > INT_MAX || count < 0 || snap_length < 1 ||
        (filter && !json_is_array(filter)))
        return PROBLEM(problem, EINVAL, NULL, MALFORMED);
    request->section = (int)section;
    request->count = (uint64_t)count;
    request->tap.snap_length = (uint32_t)RTE_MIN(snap_length, (json_int_t)TAP_MAX_BYTES);
    request->tap.traffic = traffic;
    request->tap.drops = drops;
    return read_filter(filter, &request->tap, problem);
}

static int read_policy(struct control_request *request, json_t *arguments, struct problem *problem)
{
    static const char *const commands[POLICY_COMMANDS] = {"rule add",     "rule del",  "rule load",
                                                          "rule replace", "slice add", "slice del",
                                                          "intent",       "overflow"};
    const char *command = commands[0];
    json_int_t from = 0;
    json_int_t size = 0;

    if (json_unpack(arguments, "{s?I, s?s, s?I!}", "from", &from, "command", &command, "size",
                    &size) < 0 ||
        from < 0 || (request->verb != VERB_SESSIONS && from > UINT32_MAX) || size < 0)
        return PROBLEM(problem, EINVAL, NULL, MALFORMED);
    request->from = (uint64_t)from;
    request->size = (size_t)size;
    request->command = find_name(commands, POLICY_COMMANDS, command, strlen(command));
    if (request->command == POLICY_COMMANDS)
        return PROBLEM(problem, EINVAL, NULL, "unknown request");
    return size > POLICY_MAX_BYTES ? PROBLEM(problem, EINVAL, NULL, "the text is over 64 MiB") : 0;
}

int control_request_read(struct control_request *request, const char *text, size_t size,
                         struct problem *problem)
{
    static const char *const verbs[] = {
        [VERB_STATS] = "stats",   [VERB_NEIGHBOURS] = "neigh",  [VERB_ROUTES] = "routes",
        [VERB_SLICES] = "slices", [VERB_CAPTURE] = "capture",   [VERB_RULES] = "rules",
        [VERB_CHANGE] = "change", [VERB_SESSIONS] = "sessions",
    };
    size_t length = 0;

    if (size == 0 || text[size - 1] != '\n')
        return PROBLEM(problem, EINVAL, NULL, "the request is cut short, or too long");
    while (text[length] != ' ' && text[length] != '\n')
        length++;
    request->verb = find_name(verbs, RTE_DIM(verbs), text, length);
    if (request->verb == RTE_DIM(verbs))
        return PROBLEM(problem, EINVAL, NULL, "unknown request");
    if (request->verb < VERB_CAPTURE)
        return 0;

    json_t *arguments = json_loadb(text + length, size - length, 0, NULL);
    int result =
        (request->verb == VERB_CAPTURE ? read_capture : read_policy)(request, arguments, problem);

    json_decref(arguments);
    return result;
}
