/* SPDX-License-Identifier: BSD-3-Clause */
#include "lib/control/request.h"

#include <jansson.h>

static const char *const verbs[] = {
    [ASK_FOR_STATS] = "stats",     [ASK_FOR_NEIGHBOURS] = "neigh", [ASK_FOR_ROUTES] = "routes",
    [ASK_FOR_CAPTURE] = "capture", [ASK_FOR_RULES] = "rules",      [ASK_FOR_SLICES] = "slices",
    [ASK_FOR_CHANGE] = "change",
};

static bool read_instruction(json_t *given, struct sock_filter *instruction)
{
    json_int_t code, when_true, when_false, constant;

    if (json_unpack(given, "[IIII!]", &code, &when_true, &when_false, &constant) < 0)
        return false;
    *instruction = (struct sock_filter){(uint16_t)code, (uint8_t)when_true, (uint8_t)when_false,
                                        (uint32_t)constant};
    return instruction->code == code && instruction->jt == when_true &&
           instruction->jf == when_false && instruction->k == constant;
}

static const char *read_filter(const json_t *filter, struct tap_wish *wish)
{
    if (json_array_size(filter) > RTE_DIM(wish->filter))
        return "the filter has over 4096 instructions; give a shorter one";
    wish->filter_length = (unsigned)json_array_size(filter);
    for (unsigned i = 0; i < wish->filter_length; i++)
        if (!read_instruction(json_array_get(filter, i), &wish->filter[i]))
            return "the filter is malformed";
    return tap_filter_is_safe(wish) ? NULL : "the filter might never end; do without protochain";
}

static const char *read_capture(struct control_request *request, json_t *arguments)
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
        return "the request is malformed";
    request->section = (int)section;
    request->count = (uint64_t)count;
    request->wish.snap_length = (uint32_t)RTE_MIN(snap_length, (json_int_t)TAP_MAX_BYTES);
    request->wish.traffic = traffic;
    request->wish.drops = drops;
    return read_filter(filter, &request->wish);
}

static const char *read_policy(struct control_request *request, json_t *arguments)
{
    static const char *const commands[POLICY_COMMANDS] = {"rule add",     "rule del",  "rule load",
                                                          "rule replace", "slice add", "slice del",
                                                          "intent",       "overflow"};
    const char *command = commands[0];
    json_int_t from = 0;
    json_int_t size = 0;

    if (json_unpack(arguments, "{s?I, s?s, s?I!}", "from", &from, "command", &command, "size",
                    &size) < 0 ||
        from < 0 || from > UINT32_MAX || size < 0)
        return "the request is malformed";
    request->from = (uint32_t)from;
    request->size = (size_t)size;
    for (request->command = 0; request->command < POLICY_COMMANDS; request->command++)
        if (strcmp(command, commands[request->command]) == 0)
            return size > POLICY_MAX_BYTES ? "the text is over 64 MiB" : NULL;
    return "unknown request";
}

const char *control_request_read(struct control_request *request, const char *text, size_t size)
{
    size_t length = 0;

    if (size == 0 || text[size - 1] != '\n')
        return "the request is cut short, or too long";
    while (text[length] != ' ' && text[length] != '\n')
        length++;
    for (request->verb = 0; request->verb < RTE_DIM(verbs); request->verb++)
        if (strlen(verbs[request->verb]) == length && !memcmp(text, verbs[request->verb], length))
            break;
    if (request->verb == RTE_DIM(verbs))
        return "unknown request";
    if (request->verb != ASK_FOR_CAPTURE && request->verb != ASK_FOR_RULES &&
        request->verb != ASK_FOR_CHANGE)
        return NULL;

    json_t *arguments = json_loadb(text + length, size - length, 0, NULL);
    const char *refusal =
        (request->verb == ASK_FOR_CAPTURE ? read_capture : read_policy)(request, arguments);

    json_decref(arguments);
    return refusal;
}
