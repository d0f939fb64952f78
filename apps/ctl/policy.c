/* SPDX-License-Identifier: BSD-3-Clause */
/* udpdk-ctl's changes to rules and slices. The instance reads the text, as it does for the C API.
 */
#include "apps/ctl/client.h"
#include "apps/ctl/commands.h"
#include "apps/ctl/fields.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { MAX_TEXT = 64 << 20 };

struct change {
    const char *command;
    const char *result; /* what the instance's number is */
    const char *path;   /* of the text, if that is a file's */
};

static void print_outcome(const struct options *options, const struct change *change,
                          json_t *answer)
{
    json_t *outcome = json_pack("{s:O}", "seconds", json_object_get(answer, "seconds"));

    if (change->result)
        json_object_set(outcome, change->result, json_object_get(answer, "result"));
    if (options->json)
        print_json(stdout, json_incref(outcome));
    else if (change->result)
        printf("%s %lld\n", change->result, number_of(answer, "result"));
    json_decref(outcome);
}

/* Takes the text. */
static bool make(const struct options *options, struct change change, char *text, size_t size)
{
    json_t *request = json_pack("{s:s, s:I}", "command", change.command, "size", (json_int_t)size);
    int connection = ctl_connect(options->name);
    json_t *consent = connection < 0 ? NULL : ctl_exchange(connection, "change", request);
    json_t *answer = consent ? ctl_send_text(connection, text, size) : NULL;
    bool is_made = json_object_get(answer, "result") != NULL;

    if (answer && !is_made && options->json)
        print_json(stdout, json_pack("{s:O, s:O}", "error", json_object_get(answer, "refusal"),
                                     "line", json_object_get(answer, "line")));
    make_printable(answer);
    if (is_made)
        print_outcome(options, &change, answer);
    else if (answer && change.path && number_of(answer, "line"))
        complain("%s:%lld: %s; nothing has changed", change.path, number_of(answer, "line"),
                 text_of(answer, "refusal"));
    else if (answer)
        complain("%s%s%s", change.path ? change.path : "", change.path ? ": " : "",
                 text_of(answer, "refusal"));
    if (connection >= 0)
        close(connection);
    json_decref(request);
    json_decref(consent);
    json_decref(answer);
    free(text);
    return is_made;
}

static bool make_of_words(const struct options *options, struct change change, char **words)
{
    if (!words[0])
        usage_error("%s needs more words", change.command);

    char *text = join_words(words);

    return make(options, change, text, strlen(text));
}

static bool make_of_file(const struct options *options, struct change change, char **words)
{
    if (!words[0] || words[1])
        usage_error("give one file, or - for standard input");

    bool is_input = strcmp(words[0], "-") == 0;
    FILE *file = is_input ? stdin : fopen(words[0], "re");
    char *text = file ? malloc(MAX_TEXT + 1) : NULL;
    size_t size = text ? fread(text, 1, MAX_TEXT + 1, file) : 0;
    int error = !text || ferror(file) ? errno : 0;

    change.path = is_input ? "standard input" : words[0];
    if (file)
        fclose(file);
    if (text && !error)
        return make(options, change, text, size);
    complain("cannot read %s: %s", change.path, strerror(error));
    free(text);
    return false;
}

static bool is_verb(const struct options *options, const char *verb)
{
    return options->words[0] && strcmp(options->words[0], verb) == 0;
}

bool run_rule(const struct options *options)
{
    if (is_verb(options, "load"))
        return make_of_file(
            options,
            (struct change){options->replaces ? "rule replace" : "rule load", "rules", NULL},
            options->words + 1);
    if (options->replaces)
        usage_error("--replace is for rule load");
    if (is_verb(options, "add"))
        return make_of_words(options, (struct change){"rule add", "id", NULL}, options->words + 1);
    if (is_verb(options, "del"))
        return make_of_words(options, (struct change){"rule del", "removed", NULL},
                             options->words + 1);
    if (!is_verb(options, "list") || options->words[1])
        usage_error("write rule add RULE, rule del ID, rule load FILE or rule list");
    return show_rules(options);
}

bool run_slice(const struct options *options)
{
    if (is_verb(options, "add") || is_verb(options, "del"))
        return make_of_words(
            options,
            (struct change){is_verb(options, "add") ? "slice add" : "slice del", NULL, NULL},
            options->words + 1);
    if (!is_verb(options, "list") || options->words[1])
        usage_error("write slice add SLICE, slice del NAME or slice list");
    return show_slices(options);
}

bool run_intent(const struct options *options)
{
    return make_of_file(options, (struct change){"intent", "flows", NULL}, options->words);
}

bool run_overflow(const struct options *options)
{
    bool is_none =
        options->words[0] && strcasecmp(options->words[0], "none") == 0 && !options->words[1];

    return make_of_words(options, (struct change){"overflow", "nodes", NULL},
                         is_none ? (char *[]){"", NULL} : options->words);
}
