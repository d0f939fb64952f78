/* SPDX-License-Identifier: BSD-3-Clause */
#include "lib/owner/admission.h"

#include "lib/client/pass.h"
#include "lib/client/rendezvous.h"
#include "lib/owner/occupancy.h"
#include "poller/base/clock.h"

#include <poll.h>
#include <sys/epoll.h>
#include <sys/stat.h>

/* Those who have connected and not yet spoken. When there are more, the oldest is closed. */
enum { MAX_APPLICANTS = 256, BY_NAME = 0, MAX_LISTENERS = 1 + MAX_PORTS };

/* In epoll's data: an applicant's index, or one of these. */
enum { TAG_LISTENER = MAX_APPLICANTS, TAG_OCCUPANCY = TAG_LISTENER + MAX_LISTENERS };

static struct {
    bool is_open;
    const struct config *config;
    const struct service *service;
    const char *name;
    char build[BUILD_SIZE];
    int events;
    int listeners[MAX_LISTENERS];
    struct applicant {
        int connection;
        bool is_by_name;
    } applicants[MAX_APPLICANTS];
    unsigned next_applicant;
} door;

static int watch(int fd, unsigned tag)
{
    struct epoll_event event = {.events = EPOLLIN, .data.u32 = tag};

    return epoll_ctl(door.events, EPOLL_CTL_ADD, fd, &event) < 0 ? -errno : 0;
}

static int listen_at(unsigned index, const struct unix_address *address)
{
    int fd = door.listeners[index] = unix_listen(address, SOCK_SEQPACKET);

    return fd < 0 ? fd : watch(fd, TAG_LISTENER + index);
}

int admission_open(const struct config *config, const struct runtime *runtime,
                   const struct service *service, const char *build, struct problem *problem)
{
    struct unix_address addresses[MAX_LISTENERS] = {rendezvous_in_folder(runtime->folder)};
    unsigned count = 1 + (service ? rendezvous_addresses(config, addresses + 1) : 0);

    memset(&door, -1, sizeof(door));
    door.is_open = true;
    door.config = config;
    door.service = service;
    door.name = runtime->name;
    memcpy(door.build, build, BUILD_SIZE);
    door.next_applicant = 0;

    int result = occupancy_open(config, service, problem);

    if (result < 0)
        return result;
    door.events = epoll_create1(EPOLL_CLOEXEC);
    result = door.events < 0 ? -errno : watch(occupancy_event_fd(), TAG_OCCUPANCY);
    for (unsigned i = 0; i < count && result == 0; i++)
        result = listen_at(i, &addresses[i]);
    if (result < 0)
        return PROBLEM(problem, -result, NULL, "cannot listen for clients (%s); check ulimit -a",
                       strerror(-result));
    /* Anybody may knock, so that one who is refused can be told why. */
    if (service || config->group[0]) {
        chmod(addresses[BY_NAME].name.sun_path, DEFFILEMODE);
        runtime_open_to_others(runtime);
    }
    return 0;
}

void admission_close(void)
{
    if (!door.is_open)
        return;
    for (unsigned i = 0; i < MAX_LISTENERS; i++)
        close_fd(&door.listeners[i]);
    for (unsigned i = 0; i < MAX_APPLICANTS; i++)
        close_fd(&door.applicants[i].connection);
    close_fd(&door.events);
    occupancy_close();
    door.is_open = false;
}

int admission_begin(void)
{
    occupancy_begin();
    return door.events;
}

static int take_connection(struct applicant *applicant)
{
    int connection = applicant->connection;

    epoll_ctl(door.events, EPOLL_CTL_DEL, connection, NULL);
    applicant->connection = -1;
    return connection;
}

static void accept_applicant(unsigned listener)
{
    unsigned index = door.next_applicant++ % MAX_APPLICANTS;
    struct applicant *applicant = &door.applicants[index];

    if (applicant->connection >= 0)
        close_fd(&(int){take_connection(applicant)});

    int connection = unix_accept(door.listeners[listener]);

    if (connection == -EMFILE || connection == -ENFILE) {
        log_warning("no descriptor is free for another client; raise the owner's ulimit -n");
        sleep_us(US_PER_MS); /* the listener stays ready */
    }
    if (connection >= 0 && watch(connection, index) == 0)
        *applicant = (struct applicant){connection, listener == BY_NAME};
    else
        close_fd(&connection);
}

static bool shares(const char *device)
{
    for (unsigned i = 0; i < door.config->section_count; i++)
        if (door.config->ports[i].is_shared && strcmp(door.config->ports[i].device, device) == 0)
            return true;
    return false;
}

/* Leaves a text in `problem` also for what an admitted client will miss. */
static int check_wishes(struct hello *hello, struct problem *problem)
{
    bool is_served = hello->ports == ports_digest(door.config);
    bool bypasses = bypasses_host_policy(door.config);

    if (hello->bypasses_host_policy && !bypasses)
        problem_describe(problem, NULL, "it was started to obey the host's policy, and does so");
    for (unsigned i = 0; i < MAX_PORTS && hello->shared_devices[i][0]; i++) {
        char *device = hello->shared_devices[i];

        device[sizeof(hello->shared_devices[i]) - 1] = '\0';
        if (shares(device))
            is_served = true;
        else
            problem_describe(
                problem, NULL,
                "it was started without %s, so the kernel carries that interface's UDP", device);
    }
    if (!is_served)
        return PROBLEM(problem, EEXIST, NULL,
                       "it has other devices or addresses; give the same, or stop it");
    /* An administrator's daemon decides for all. One program does not decide for another. */
    if (bypasses && !hello->bypasses_host_policy && door.service && door.service->is_on_demand)
        return PROBLEM(problem, EACCES, NULL,
                       "it bypasses the host's policy; give --bypass-host-policy to join it");
    return 0;
}

/* Returns the connection if it is now a client's. */
static int hear(struct applicant *applicant, bool has_failed)
{
    struct problem problem = {0};
    struct verdict verdict = {0};
    struct hello hello = {0};
    int pass;
    ssize_t length = unix_receive(applicant->connection, &hello, sizeof(hello), &pass);
    bool has_pass = pass >= 0 && pass_is_valid(pass, hello.run);

    close_fd(&pass);
    if (length == -EAGAIN)
        return -1;

    int connection = take_connection(applicant);
    int result = length == sizeof(hello) && hello.version == RENDEZVOUS_VERSION &&
                         (unsigned)hello.purpose <= PURPOSE_HOLD
                     ? check_wishes(&hello, &problem)
                     : PROBLEM(&problem, EEXIST, NULL, "it has another version of udpdk; stop it");

    if (occupancy_is_closing() || (has_failed && door.service))
        result = -EAGAIN;
    if (result == 0)
        result = occupancy_enter(connection, &hello, applicant->is_by_name, has_pass, &problem);
    verdict.refusal = -result;
    snprintf(verdict.reason, sizeof(verdict.reason), "%.399s", problem.text);
    snprintf(verdict.name, sizeof(verdict.name), "%s", door.name);
    memcpy(verdict.build, door.build, BUILD_SIZE);
    if (result != -EAGAIN)
        unix_send(connection, &verdict, sizeof(verdict), -1);
    if (result < 0 || hello.purpose != PURPOSE_JOIN)
        close_fd(&connection);
    return connection;
}

int admission_next(bool has_failed)
{
    struct epoll_event event;

    if (epoll_wait(door.events, &event, 1, 0) != 1)
        return -1;
    occupancy_update(); /* first, so that nobody is judged by who has gone */
    if (event.data.u32 < MAX_APPLICANTS)
        return hear(&door.applicants[event.data.u32], has_failed);
    if (event.data.u32 != TAG_OCCUPANCY)
        accept_applicant(event.data.u32 - TAG_LISTENER);
    return -1;
}
