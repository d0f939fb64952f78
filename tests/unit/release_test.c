/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Files that version 0.2 reads must read the same. tests/release/KIND/NAME.expected is what 0.2
 * made of each NAME.* beside it, written by the functions below. Never regenerate it from later
 * code.
 */
#include "lib/config/config.h"
#include "tests/unit/users.h"

#include <glob.h>
#include <udpdk/udpdk.h>
#include <unistd.h>

static void print_address(FILE *out, const char *label, const struct ip_address *address)
{
    char text[INET6_ADDRSTRLEN];

    fprintf(out, " %s%s", label, inet_ntop(AF_INET6, address, text, sizeof(text)));
}

static void print_mac(FILE *out, const char *label, const struct mac_address *mac)
{
    fprintf(out, " %s", label);
    for (size_t i = 0; i < sizeof(mac->bytes); i++)
        fprintf(out, "%02x", mac->bytes[i]);
}

static void print_cores(FILE *out, const char *label, const cpu_set_t *cores)
{
    fprintf(out, " %s", label);
    for (int core = 0; core < CPU_SETSIZE; core++)
        if (CPU_ISSET(core, cores))
            fprintf(out, "%d,", core);
}

static void print_port(FILE *out, const struct port_settings *port)
{
    fprintf(out, " device=<%s> port=%u shared=%d vlan=%u queues=%u mtu=%u max_rate=%ju\n ",
            port->device, port->port, port->is_shared, port->vlan, port->queues, port->mtu,
            port->max_rate);
    print_mac(out, "mac=", &port->mac);
    print_mac(out, "next_hop=", &port->next_hop_mac);
    fprintf(out, " vni=%u udp_port=%u\n ", port->overlay.vni, port->overlay.udp_port);
    for (enum ip_family family = 0; family < FAMILY_COUNT; family++) {
        for (unsigned i = 0; i < port->addresses[family].count; i++) {
            print_address(out, "address=", &port->addresses[family].entries[i].address);
            fprintf(out, "/%u", port->addresses[family].entries[i].length);
        }
        print_address(out, "gateway=", &port->gateways[family]);
    }
    for (unsigned i = 0; i < port->overlay.remote_count; i++)
        print_address(out, "remote=", &port->overlay.remotes[i]);
    for (unsigned i = 0; i < port->route_count; i++) {
        print_address(out, "route=", &port->routes[i].prefix.address);
        fprintf(out, "/%u", port->routes[i].prefix.length);
        print_address(out, "via=", &port->routes[i].gateway);
    }
    fputc('\n', out);
}

static const char *print_setting(const char *key, const char *value, void *out)
{
    fprintf(out, "app <%s> = <%s>\n", key, value);
    return NULL;
}

static void describe_config(FILE *out, const char *path)
{
    static struct config config;
    char name[IF_NAMESIZE];

    fprintf(out, "result=%d\n", config_load(&config, path));
    for (unsigned i = 0; i < config_interface_count(&config); i++) {
        fputs(config_section_name(config_section_of(&config, i), name), out);
        print_port(out, &config.ports[config_section_of(&config, i)]);
    }
    fprintf(out, "name=<%s> channels=%u hugepages=%d mode=%d spin_us=%u", config.name,
            config.memory_channels, config.hugepages, config.mode, config.spin_us);
    print_cores(out, "primary=", &config.primary_cores);
    print_cores(out, "secondary=", &config.secondary_cores);
    fprintf(out, "\neal_args=<%s>\n", config.eal_args);
    config_release(&config);
    fprintf(out, "app result=%d\n", udpdk_read_settings(path, print_setting, out));
}

static size_t read_file(const char *path, char *bytes, size_t room)
{
    FILE *file = fopen(path, "re");

    assert_non_null(file);

    size_t size = fread(bytes, 1, room - 1, file);

    assert_true(feof(file));
    fclose(file);
    bytes[size] = '\0';
    return size;
}

/* Applies the file to an instance that has two slices and a rule, and lists the outcome. */
static void describe_change(FILE *out, const char *path, enum policy_command command)
{
    static char bytes[1 << 16];
    size_t size = read_file(path, bytes, sizeof(bytes));
    json_t *each;
    size_t i;

    policy_set_up(NULL);
    change(POLICY_SLICE_ADD, "urllc");
    change(POLICY_SLICE_ADD, "embb priority=1");
    change(POLICY_RULE_ADD, "teid=999 slice=urllc");
    fprintf(out, "result=%d\n", policy_run(command, bytes, size, &refusal));

    json_t *rules = policy_list_rules(0);
    json_t *slices = policy_list_slices();

    json_array_foreach (json_object_get(rules, "rules"), i, each)
        fprintf(out, "%s\n", json_string_value(json_object_get(each, "rule")));
    json_array_foreach (json_object_get(slices, "slices"), i, each)
        fprintf(out, "slice %s priority=%lld guaranteed=%lld max=%lld\n",
                json_string_value(json_object_get(each, "name")),
                json_integer_value(json_object_get(each, "priority")),
                json_integer_value(json_object_get(each, "guaranteed")),
                json_integer_value(json_object_get(each, "max")));
    json_decref(rules);
    json_decref(slices);
    policy_tear_down(NULL);
}

static void describe_rules(FILE *out, const char *path)
{
    describe_change(out, path, POLICY_RULE_LOAD);
}

static void describe_intent(FILE *out, const char *path)
{
    describe_change(out, path, POLICY_INTENT);
}

static void compare_all(const char *pattern, void (*describe)(FILE *, const char *))
{
    static char expected[1 << 16];
    unsigned differences = 0;
    glob_t files;

    assert_int_equal(chdir(RELEASE_FILES), 0);
    assert_int_equal(glob(pattern, 0, NULL, &files), 0);
    for (char **path = files.gl_pathv; *path; path++) {
        char expected_path[PATH_MAX];
        char *found;
        size_t size;
        FILE *out = open_memstream(&found, &size);

        describe(out, *path);
        fclose(out);
        snprintf(expected_path, PATH_MAX, "%.*s.expected", (int)strcspn(*path, "."), *path);
        read_file(expected_path, expected, sizeof(expected));
        if (strcmp(found, expected) != 0) {
            print_error("%s no longer reads as %s says:\n%s", *path, expected_path, found);
            differences++;
        }
        free(found);
    }
    globfree(&files);
    assert_int_equal(differences, 0);
}

TEST(configuration_files_read_the_same)
{
    compare_all("config/*.ini", describe_config);
}

TEST(rule_files_read_the_same)
{
    compare_all("rules/*.rules", describe_rules);
}

TEST(intents_read_the_same)
{
    compare_all("intents/*.json", describe_intent);
}

UNIT_SUITE(release)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(configuration_files_read_the_same),
        cmocka_unit_test(rule_files_read_the_same),
        cmocka_unit_test(intents_read_the_same),
    };

    return cmocka_run_group_tests(tests, rig_start, NULL);
}
