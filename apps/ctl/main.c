/* SPDX-License-Identifier: BSD-3-Clause */
/* udpdk-ctl: looks into a running instance. */
#include "apps/ctl/commands.h"

#include <getopt.h>
#include <limits.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>

static const char help[] =
    "Usage: udpdk-ctl COMMAND [OPTION]...\n"
    "Looks into the udpdk instances that run as this user. Root sees every user's.\n"
    "\n"
    "  list                 the instances\n"
    "  sockets              an instance's sockets, with their queues and drops\n"
    "  ports                its ports and interfaces\n"
    "  neigh                its neighbours\n"
    "  routes               its routes\n"
    "  stats                its ports, sockets, buffers, and drops by reason\n"
    "  metrics              the same for Prometheus\n"
    "  sessions             the sessions of a program that lists them, as udpdk-upf does\n"
    "  capture [FILTER]     its frames as pcapng; FILTER is as in tcpdump\n"
    "  peers [DIR]          the flows between same-host peers (default: $UDPDK_SAME_HOST)\n"
    "  doctor               checks this host, and prints the commands that mend it\n"
    "  rule add RULE        adds one, such as: vni=1093 teid=7 slice=urllc\n"
    "  rule del ID|RULE|all removes one, or all\n"
    "  rule load FILE       adds one from each line, or none; - is standard input\n"
    "  rule list            the rules, with their counters\n"
    "  slice add SLICE      adds or changes one, such as: urllc priority=7 max=1G\n"
    "  slice del NAME       removes one\n"
    "  slice list           the slices, with each lane's counters\n"
    "  intent FILE          creates or removes a slice with its flows, from JSON\n"
    "  overflow ADDRESS...  the nodes that get what a socket cannot take; or none\n"
    "\n"
    "  -n, --name NAME      the instance, if several are running\n"
    "      --json           print JSON\n"
    "  -a, --all            stats, ports: also show the counters that are zero\n"
    "      --watch          stats: print the rates, until Ctrl-C\n"
    "      --interval SECS  stats: the same, this often (default: 1)\n"
    "      --count N        stats: stop after N intervals; capture: after N packets\n"
    "  -w, --write FILE     capture: write there (default: standard output)\n"
    "  -p, --port N         capture: only [portN]\n"
    "  -s, --snap BYTES     capture: keep only so much of each frame\n"
    "      --dropped        capture: add what is dropped, with the reason as a comment\n"
    "      --only-dropped   capture: nothing else\n"
    "      --replace        rule load: all other rules go\n"
    "  -c, --config FILE    doctor: also check this file (default: $UDPDK_CONFIG)\n"
    "  -h, --help           print this\n"
    "      --version        print the version\n";

static const struct option known[] = {
    {"name", required_argument, NULL, 'n'},
    {"json", no_argument, NULL, 'j'},
    {"all", no_argument, NULL, 'a'},
    {"watch", no_argument, NULL, 'W'},
    {"interval", required_argument, NULL, 'I'},
    {"count", required_argument, NULL, 'C'},
    {"write", required_argument, NULL, 'w'},
    {"port", required_argument, NULL, 'p'},
    {"snap", required_argument, NULL, 's'},
    {"dropped", no_argument, NULL, 'D'},
    {"only-dropped", no_argument, NULL, 'O'},
    {"replace", no_argument, NULL, 'R'},
    {"config", required_argument, NULL, 'c'},
    {"help", no_argument, NULL, 'h'},
    {"version", no_argument, NULL, OPTION_VERSION},
    {0},
};

static bool show_or_watch(const struct options *options)
{
    return options->watches || options->count ? watch_rates(options) : show_stats(options);
}

static const struct command {
    const char *name;
    bool (*run)(const struct options *options);
    const char *takes; /* options, by their letters above */
    bool takes_words;
} commands[] = {
    {"list", show_list, "j", false},          {"sockets", show_sockets, "jn", false},
    {"ports", show_ports, "jna", false},      {"neigh", show_neighbours, "jn", false},
    {"routes", show_routes, "jn", false},     {"stats", show_or_watch, "jnaWIC", false},
    {"metrics", show_metrics, "jn", false},   {"capture", run_capture, "jnCwpsDO", true},
    {"doctor", run_doctor, "jc", false},      {"rule", run_rule, "jnR", true},
    {"slice", run_slice, "jn", true},         {"intent", run_intent, "jn", true},
    {"overflow", run_overflow, "jn", true},   {"peers", show_peers, "j", true},
    {"sessions", show_sessions, "jn", false},
};

_Atomic bool interrupted;

static void on_signal(int number)
{
    (void)number;
    interrupted = true;
}

void catch_interrupts(void)
{
    struct sigaction action = {.sa_handler = on_signal, .sa_flags = SA_RESETHAND};

    sigaction(SIGINT, &action, NULL);
    sigaction(SIGTERM, &action, NULL);
}

char *join_words(char **words)
{
    size_t size = 0;
    char *text = NULL;
    FILE *stream = open_memstream(&text, &size);

    for (; stream && *words; words++)
        fprintf(stream, "%s ", *words);
    if (!stream || fclose(stream) != 0)
        usage_error("the command is too long");
    return text;
}

static void take_option(int option, struct options *options)
{
    const double least_interval_s = 0.01;

    if (option == '?')
        bad_option();
    if (option == 'h')
        exit(fputs(help, stdout) < 0);
    if (option == OPTION_VERSION)
        print_version();
    if (option == 'I' &&
        (options->interval_s = parse_seconds("--interval", optarg)) < least_interval_s)
        usage_error("--interval takes at least %g seconds", least_interval_s);
    if (option == 'C')
        options->count = parse_count("--count", optarg, 1, INT64_MAX);
    if (option == 'p')
        options->port = (int)parse_count("--port", optarg, 0, INT_MAX);
    if (option == 's')
        options->snap_length = (uint32_t)parse_count("--snap", optarg, 0, INT_MAX);
    options->name = option == 'n' ? optarg : options->name;
    options->output = option == 'w' ? optarg : options->output;
    options->config = option == 'c' ? optarg : options->config;
    options->replaces |= option == 'R';
    options->json |= option == 'j';
    options->all |= option == 'a';
    options->watches |= option == 'W' || option == 'I';
    options->with_drops |= option == 'D' || option == 'O';
    options->only_drops |= option == 'O';
}

static const struct command *command_named(const char *name)
{
    for (size_t i = 0; name && i < sizeof(commands) / sizeof(commands[0]); i++)
        if (strcmp(name, commands[i].name) == 0)
            return &commands[i];
    usage_error("give one command, such as list, stats or capture");
}

int main(int argc, char **argv)
{
    struct options options = {.interval_s = 1, .port = -1};
    bool is_given[CHAR_MAX + 1] = {false};

    for (int option; (option = getopt_long(argc, argv, "n:aw:p:s:c:h", known, NULL)) >= 0;) {
        take_option(option, &options);
        is_given[option] = true;
    }

    const struct command *command = command_named(argv[optind]);

    options.words = argv + optind + 1;
    if (options.words[0] && !command->takes_words)
        usage_error("give one command; %s takes no '%s'", command->name, options.words[0]);
    for (const struct option *option = known; option->name; option++)
        if (is_given[option->val] && !strchr(command->takes, option->val))
            usage_error("%s takes no --%s", command->name, option->name);

    bool has_worked = command->run(&options);

    return outputs_close(NULL, NULL) && has_worked ? EXIT_SUCCESS : EXIT_FAILURE;
}
