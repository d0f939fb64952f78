/* SPDX-License-Identifier: BSD-3-Clause */
/* udpdk-ctl capture. The instance makes the pcapng; this passes it on in whole blocks. */
#include "apps/ctl/client.h"
#include "apps/ctl/commands.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <pcap/pcap.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    BLOCK_STATISTICS = 5,
    BLOCK_PACKET = 6,
    LOST_OFFSET = 24, /* in the statistics, whose only option it is */
    LEAST_BLOCK = 12,
    BUFFER_SIZE = 256 << 10,
    LOOK_MS = 100,
    END_PATIENCE_MS = 3000,
};

struct transfer {
    int connection;
    int output;
    const char *output_name;
    uint64_t packets;
    uint64_t lost;
    bool is_complete; /* the statistics have come, which are last */
    size_t held;
    uint8_t buffer[BUFFER_SIZE];
};

static json_t *compile(char **words)
{
    char *expression = join_words(words);
    pcap_t *compiler = pcap_open_dead(DLT_EN10MB, UINT16_MAX);
    json_t *instructions = json_array();
    struct bpf_program program;

    if (!compiler || pcap_compile(compiler, &program, expression, 1, PCAP_NETMASK_UNKNOWN) < 0)
        usage_error("cannot read the filter (%s); see pcap-filter(7)",
                    compiler ? pcap_geterr(compiler) : strerror(ENOMEM));
    for (const struct bpf_insn *at = program.bf_insns; at < program.bf_insns + program.bf_len; at++)
        json_array_append_new(instructions,
                              json_pack("[iiiI]", at->code, at->jt, at->jf, (json_int_t)at->k));
    pcap_freecode(&program);
    pcap_close(compiler);
    free(expression);
    return instructions;
}

static json_t *make_request(const struct options *options)
{
    json_t *request = json_pack("{s:i, s:I, s:b, s:b}", "port", options->port, "count",
                                (json_int_t)options->count, "traffic", !options->only_drops,
                                "drops", options->with_drops);

    if (options->snap_length)
        json_object_set_new(request, "snap_length", json_integer(options->snap_length));
    if (options->words[0])
        json_object_set_new(request, "filter", compile(options->words));
    return request;
}

/* Counts the complete blocks that have arrived, and returns their size in bytes. */
static size_t count_whole_blocks(struct transfer *transfer)
{
    size_t at = 0;

    for (uint32_t header[2]; transfer->held - at >= sizeof(header); at += header[1]) {
        uint64_t lost;

        memcpy(header, transfer->buffer + at, sizeof(header));
        if (header[1] < LEAST_BLOCK || header[1] > transfer->held - at)
            break;
        transfer->packets += header[0] == BLOCK_PACKET;
        if (header[0] == BLOCK_STATISTICS && header[1] >= LOST_OFFSET + sizeof(lost)) {
            memcpy(&lost, transfer->buffer + at + LOST_OFFSET, sizeof(lost));
            transfer->lost += lost;
            transfer->is_complete = true;
        }
    }
    return at;
}

/* Returns 0 or an errno. */
static int pass_on(struct transfer *transfer)
{
    size_t size = count_whole_blocks(transfer);

    for (size_t done = 0; done < size;) {
        ssize_t written = write(transfer->output, transfer->buffer + done, size - done);

        if (written < 0 && errno != EINTR)
            return errno;
        done += written > 0 ? (size_t)written : 0;
    }
    transfer->held -= size;
    memmove(transfer->buffer, transfer->buffer + size, transfer->held);
    return 0;
}

/* Copies until either side ends. It is no fault if the reader closes its pipe. */
static bool copy_stream(struct transfer *transfer)
{
    struct pollfd fds[] = {{transfer->connection, POLLIN, 0}, {transfer->output, 0, 0}};
    int error = 0;

    for (int waited_ms = 0; error == 0 && waited_ms < END_PATIENCE_MS;) {
        if (interrupted)
            shutdown(transfer->connection, SHUT_WR);
        if (poll(fds, 2, LOOK_MS) <= 0) {
            waited_ms += interrupted ? LOOK_MS : 0;
            continue;
        }
        if (fds[1].revents)
            return true;

        ssize_t size = recv(transfer->connection, transfer->buffer + transfer->held,
                            sizeof(transfer->buffer) - transfer->held, MSG_DONTWAIT);

        if (size <= 0)
            break;
        transfer->held += (size_t)size;
        error = pass_on(transfer);
    }
    if (error != 0 && error != EPIPE)
        complain("cannot write %s: %s", transfer->output_name, strerror(error));
    else if (error == 0 && !transfer->is_complete)
        complain("the instance has died or stopped; the capture is whole up to then");
    return error == EPIPE || (error == 0 && transfer->is_complete);
}

/* Compares the files, since standard output has other names, such as /dev/stdout. */
static bool is_standard_output(int fd)
{
    struct stat given, standard;

    return fstat(fd, &given) == 0 && fstat(STDOUT_FILENO, &standard) == 0 &&
           given.st_dev == standard.st_dev && given.st_ino == standard.st_ino;
}

static void summarize(const struct transfer *transfer, bool as_json)
{
    if (as_json)
        print_json(is_standard_output(transfer->output) ? stderr : stdout,
                   json_pack("{s:I, s:I}", "packets", (json_int_t)transfer->packets, "missed",
                             (json_int_t)transfer->lost));
    else
        complain("%" PRIu64 " packets captured, %" PRIu64 " missed", transfer->packets,
                 transfer->lost);
}

static bool write_out(struct transfer *transfer, const struct options *options, bool to_file)
{
    catch_interrupts(); /* before the file exists, which a script takes for the start */
    /* The file is opened only now, so that a refusal leaves an older one as it is. */
    if (to_file)
        transfer->output = open(options->output, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    if (transfer->output < 0) {
        complain("cannot write %s: %s", options->output, strerror(errno));
        return false;
    }
    signal(SIGPIPE, SIG_IGN);
    if (!options->json)
        complain("capturing; end with Ctrl-C");

    bool has_worked = copy_stream(transfer);

    summarize(transfer, options->json);
    if (to_file && close(transfer->output) < 0) {
        complain("cannot write %s: %s", options->output, strerror(errno));
        return false;
    }
    return has_worked;
}

bool run_capture(const struct options *options)
{
    static struct transfer transfer = {.output = STDOUT_FILENO};
    bool to_file = options->output && strcmp(options->output, "-") != 0;

    if (!to_file && isatty(STDOUT_FILENO))
        usage_error("give -w FILE, or pipe the capture into \"wireshark -k -i -\"");

    json_t *request = make_request(options);

    transfer.output_name = to_file ? options->output : "standard output";
    transfer.connection = ctl_connect(options->name);

    json_t *answer =
        transfer.connection < 0 ? NULL : ctl_exchange(transfer.connection, "capture", request);
    bool has_worked = answer && write_out(&transfer, options, to_file);

    json_decref(answer);
    json_decref(request);
    return has_worked;
}
