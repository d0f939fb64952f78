/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Usage: conformance PEER_NAMESPACE [NAME_PREFIX]
 *        conformance PEER_NAMESPACE --random FIRST_SEED SEEDS STEPS [FURTHER_SEED]...
 *
 * tests/scenarios/test_conformance.py makes the network that it needs.
 */
#include "tests/conformance/conformance.h"

#include <sched.h>
#include <stdio.h>

static struct test_case *cases;
static char running[128];

/* Sorted, because the order of constructors is the linker's choice. */
void add_case(struct test_case *entry)
{
    struct test_case **place = &cases;

    for (; *place; place = &(*place)->next) {
        int order = strcmp((*place)->file, entry->file);

        if (order > 0 || (order == 0 && (*place)->line > entry->line))
            break;
    }
    entry->next = *place;
    *place = entry;
}

static void give_up(int signal_number)
{
    static const char verdict[] = " hangs\n";

    (void)signal_number;
    (void)!write(STDERR_FILENO, running, strlen(running));
    (void)!write(STDERR_FILENO, verdict, sizeof(verdict) - 1);
    _exit(EXIT_FAILURE);
}

static void begin(const struct family *family)
{
    printf("== %s\n", running);
    ip = family;
    rewind_payload();
    alarm(WATCHDOG_SECONDS);
}

static void run_cases(const char *prefix)
{
    static const struct family *const families[] = {&ipv4, &ipv6, &mapped};

    for (const struct test_case *entry = cases; entry; entry = entry->next) {
        const char *file = basename(entry->file);

        /* These need a stack or a network of their own. */
        if ((strcmp(file, "raw.c") == 0 || strcmp(file, "narrow.c") == 0) && !prefix[0])
            continue;
        for (size_t i = 0; i < COUNT_OF(families); i++) {
            snprintf(running, sizeof(running), "%.*s.%s/%s", (int)strcspn(file, "."), file,
                     entry->name, families[i]->name);
            if (!(entry->families & 1 << i) || strncmp(running, prefix, strlen(prefix)) != 0)
                continue;
            begin(families[i]);
            entry->run();
            release_all();
        }
    }
}

static void run_seed(unsigned seed, unsigned steps)
{
    snprintf(running, sizeof(running), "seed %u", seed);
    begin(&ipv4);
    play_random(seed, steps);
}

/* `words` are those after --random. */
static void run_seeds(char *const *words)
{
    unsigned first = strtoul(words[0], NULL, 0);
    unsigned count = strtoul(words[1], NULL, 0);
    unsigned steps = strtoul(words[2], NULL, 0);
    cpu_set_t core;

    /* Linux's choice among sockets on one port depends on the core that each has received on. */
    CPU_ZERO(&core);
    CPU_SET(MUST(sched_getcpu()), &core);
    MUST(sched_setaffinity(0, sizeof(core), &core));
    for (unsigned seed = first; seed < first + count; seed++)
        run_seed(seed, steps);
    for (words += 3; *words; words++)
        run_seed(strtoul(*words, NULL, 0), steps);
}

int main(int argc, char *argv[])
{
    bool is_random = argc >= 6 && strcmp(argv[2], "--random") == 0;

    if (!is_random && argc != 2 && argc != 3) {
        fprintf(stderr, "usage: %s PEER_NAMESPACE [PREFIX | --random SEED SEEDS STEPS [SEED]...]\n",
                argv[0]);
        return 2;
    }
    setvbuf(stdout, NULL, _IOLBF, 0);
    find_peer(argv[1]);
    MUST(start_stack());
    signal(SIGALRM, give_up);
    if (is_random)
        run_seeds(argv + 3);
    else
        run_cases(argc == 3 ? argv[2] : "");
    alarm(0);
    stop_stack();
    return 0;
}
