/* SPDX-License-Identifier: BSD-3-Clause */
#include "apps/ctl/doctor/report.h"

#include "apps/common/cli.h"
#include "apps/ctl/fields.h"
#include "lib/base/json.h"

#include <limits.h>
#include <stdarg.h>
#include <string.h>

enum { TEXT_SIZE = 4 * PATH_MAX };

static json_t *findings;
static unsigned faults;
static unsigned warnings;

static __attribute__((format(printf, 2, 0))) void set_text(const char *key, const char *format,
                                                           va_list arguments)
{
    char text[TEXT_SIZE];

    vsnprintf(text, sizeof(text), format, arguments);
    json_object_set_new(json_array_get(findings, json_array_size(findings) - 1), key,
                        json_text(text));
}

void report(const char *check, enum verdict verdict, const char *format, ...)
{
    static const char *const names[] = {"ok", "warning", "fault"};
    va_list arguments;

    findings = findings ? findings : json_array();
    faults += verdict == VERDICT_FAULT;
    warnings += verdict == VERDICT_WARNING;
    json_array_append_new(findings, json_pack("{s:s, s:s, s:n, s:n}", "check", check, "status",
                                              names[verdict], "message", "command"));
    va_start(arguments, format);
    set_text("message", format, arguments);
    va_end(arguments);
}

void report_remedy(const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    set_text("command", format, arguments);
    va_end(arguments);
}

const char *shell_word(const char *text)
{
    static const char quote[] = "'\\''";
    static char word[TEXT_SIZE];
    char *out = stpcpy(word, "'");

    if (text[0] &&
        !text[strspn(text, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789/._-:")])
        return text;
    for (; *text && out + 2 * sizeof(quote) < word + sizeof(word); text++)
        out = *text == '\'' ? stpcpy(out, quote) : mempcpy(out, text, 1);
    memcpy(out, "'", sizeof("'"));
    return word;
}

bool report_is_healthy(void)
{
    return faults == 0;
}

static void print_text(void)
{
    json_t *finding;
    size_t i;

    make_printable(findings);
    json_array_foreach (findings, i, finding) {
        printf("%-8s %-14s %s\n", text_of(finding, "status"), text_of(finding, "check"),
               text_of(finding, "message"));
        if (json_is_string(json_object_get(finding, "command")))
            printf("%23s # %s\n", "", text_of(finding, "command"));
    }
    if (faults == 0 && warnings > 0)
        printf("\n%u warning%s, and nothing that keeps udpdk from starting.\n", warnings,
               warnings == 1 ? "" : "s");
    else if (faults == 0)
        puts("\nNo fault.");
    else
        printf("\n%u fault%s. A line after # is a command that mends one; run those as root.\n",
               faults, faults == 1 ? "" : "s");
}

bool report_print(bool as_json)
{
    if (as_json)
        print_json(stdout, json_pack("{s:b, s:O}", "healthy", faults == 0, "findings", findings));
    else
        print_text();
    return faults == 0;
}
