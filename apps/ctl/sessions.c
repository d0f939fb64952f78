/* SPDX-License-Identifier: BSD-3-Clause */
/* udpdk-ctl sessions. It prints whatever fields the application gives, page by page. */
#include "apps/ctl/client.h"
#include "apps/ctl/commands.h"
#include "apps/ctl/fields.h"

#include <string.h>
#include <unistd.h>

static bool is_table(const json_t *value)
{
    return json_is_object(json_array_get(value, 0));
}

static void print_value(json_t *value)
{
    json_t *each;
    size_t i;

    if (json_is_string(value))
        fputs(json_string_value(value), stdout);
    else if (!json_is_array(value))
        json_dumpf(value, stdout, JSON_ENCODE_ANY | JSON_COMPACT | JSON_ENSURE_ASCII);
    json_array_foreach (value, i, each) {
        fputs(i > 0 ? "," : "", stdout);
        print_value(each);
    }
}

/* Its plain fields on one line, and below that each object of its arrays. */
static void print_row(json_t *row, int indent)
{
    const char *separator = "";
    const char *key;
    json_t *value;
    json_t *each;
    size_t i;

    printf("%*s", indent, "");
    json_object_foreach (row, key, value) {
        if (is_table(value) || (json_is_array(value) && json_array_size(value) == 0))
            continue;
        printf("%s%.*s ", separator, (int)strspn(key, "abcdefghijklmnopqrstuvwxyz0123456789_"),
               key);
        print_value(value);
        separator = "  ";
    }
    putchar('\n');
    json_object_foreach (row, key, value)
        json_array_foreach (is_table(value) ? value : NULL, i, each)
            print_row(each, indent + 2);
}

static json_t *ask_for_page(const char *name, long long from)
{
    int connection = ctl_connect(name);

    if (connection < 0)
        return NULL;

    json_t *request = json_pack("{s:I}", "from", (json_int_t)from);
    json_t *page = ctl_exchange(connection, "sessions", request);

    json_decref(request);
    close(connection);
    return page;
}

bool show_sessions(const struct options *options)
{
    long long from = 0;
    size_t count = 0;

    do {
        json_t *page = ask_for_page(options->name, from);
        json_t *session;
        size_t i;

        if (!page)
            return false;
        if (!options->json)
            make_printable(page);
        else if (from == 0)
            fputs("{\"sessions\": [", stdout);
        json_array_foreach (json_object_get(page, "sessions"), i, session) {
            fputs(options->json && count > 0 ? ", " : "", stdout);
            if (options->json)
                json_dumpf(session, stdout, JSON_ENCODE_ANY);
            else
                print_row(session, 0);
            count++;
        }
        from = number_of(page, "next") > from ? number_of(page, "next") : 0;
        json_decref(page);
    } while (from > 0);
    fputs(options->json ? "]}\n" : count == 0 ? "no sessions\n" : "", stdout);
    return true;
}
