/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Round trips through OAI's own GTP-U library, for `scripts/bench --oai`. It is built by hand
 * against a patched OAI. Define TUNNELS_HAVE_A_PORT up to v2.3.0.
 *
 *     gtpu_pingpong LOCAL PEER               echoes, until SIGINT
 *     gtpu_pingpong LOCAL PEER COUNT SIZE    sends the next ping from each reply's callback
 */
#include <algorithm>
#include <arpa/inet.h>
#include <chrono>
#include <csignal>
#include <unistd.h>
#include <vector>

extern "C" {
#include "common/utils/LOG/log.h"
#include "common/utils/ocp_itti/intertask_interface.h"
#include "executables/softmodem-common.h"
#include "openair3/ocp-gtpu/gtp_itf.h"

/* What the library expects of a softmodem. */

configmodule_interface_t *uniqCfg;

int nr_rlc_get_available_tx_space(const rnti_t, const logical_chan_id_t)
{
    return 0;
}

softmodem_params_t *get_softmodem_params(void)
{
    static softmodem_params_t parameters;

    return &parameters;
}

void exit_function(const char *, const char *, const int, const char *, const int)
{
    abort();
}
}

namespace
{

using Clock = std::chrono::steady_clock;

constexpr int UE = 1, BEARER = 1, PORT = 2152, PAYLOAD_MAX = 1400;
constexpr size_t WARMUP = 1000;

instance_t instance;
size_t wanted; /* zero on the side that echoes */
size_t payload_size;
std::vector<double> round_trips_us;
Clock::time_point sent_at;

void send_payload(unsigned char *payload, size_t size)
{
    gtpv1uSendDirect(instance, UE, BEARER, payload, size, false, false);
}

void ping()
{
    static unsigned char payload[PAYLOAD_MAX];

    sent_at = Clock::now();
    send_payload(payload, payload_size);
}

bool on_packet(protocol_ctxt_t *, srb_flag_t, rb_id_t, mui_t, confirm_t, sdu_size_t size,
               unsigned char *payload, pdcp_transmission_mode_t, const uint32_t *, const uint32_t *)
{
    if (wanted == 0) {
        send_payload(payload, size);
        return true;
    }
    round_trips_us.push_back(
        std::chrono::duration<double, std::micro>(Clock::now() - sent_at).count());
    if (round_trips_us.size() < WARMUP + wanted)
        ping();
    else
        kill(getpid(), SIGINT);
    return true;
}

/* Both sides draw their TEID from the same seed, so each knows the other's. */
void open_tunnel(const char *local, const char *peer)
{
    openAddr_t address = {};
    transport_layer_addr_t nowhere = {};

    snprintf(address.originHost, sizeof(address.originHost), "%s", local);
    snprintf(address.originService, sizeof(address.originService), "%d", PORT);
    snprintf(address.destinationService, sizeof(address.destinationService), "%d", PORT);
    instance = gtpv1Init(address);
    if (instance < 0)
        exit(EXIT_FAILURE);
    itti_create_task(TASK_GTPV1_U, gtpv1uTask, nullptr);
    nowhere.length = 32;
    srandom(1);
#ifdef TUNNELS_HAVE_A_PORT
    teid_t teid =
        newGtpuCreateTunnel(instance, UE, BEARER, BEARER, 0, -1, nowhere, PORT, on_packet, nullptr);
#else
    teid_t teid =
        newGtpuCreateTunnel(instance, UE, BEARER, BEARER, 0, -1, nowhere, on_packet, nullptr);
#endif
    GtpuUpdateTunnelOutgoingAddressAndTeid(instance, UE, BEARER, inet_addr(peer), teid);
}

} // namespace

int main(int argc, char **argv)
{
    sigset_t ending;
    int number;

    if (argc != 3 && argc != 5) {
        fprintf(stderr, "Usage: %s LOCAL PEER [COUNT SIZE]\n", argv[0]);
        return 2;
    }
    wanted = argc == 5 ? strtoul(argv[3], nullptr, 10) : 0;
    payload_size = argc == 5 ? std::min<size_t>(strtoul(argv[4], nullptr, 10), PAYLOAD_MAX) : 0;
    round_trips_us.reserve(WARMUP + wanted);
    sigemptyset(&ending);
    sigaddset(&ending, SIGINT);
    pthread_sigmask(SIG_BLOCK, &ending, nullptr);
    uniqCfg = load_configmodule(1, argv, CONFIG_ENABLECMDLINEONLY);
    logInit();
    itti_init(TASK_MAX, tasks_info);
    open_tunnel(argv[1], argv[2]);
    fprintf(stderr, "listening\n");
    if (wanted > 0)
        ping();
    sigwait(&ending, &number);
    if (round_trips_us.size() == WARMUP + wanted) {
        std::sort(round_trips_us.begin() + WARMUP, round_trips_us.end());
        printf("\n{\"median_us\": %.3f, \"p99_us\": %.3f}\n", round_trips_us[WARMUP + wanted / 2],
               round_trips_us[WARMUP + wanted * 99 / 100]);
    }
    return 0;
}
