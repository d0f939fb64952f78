/* SPDX-License-Identifier: BSD-3-Clause */
/* Many threads on the same sockets and sets. The datagrams cross the port, to a peer that echoes.
 */
#include "tests/api/sockets.h"

#include <stdatomic.h>
#include <sys/eventfd.h>
#include <sys/resource.h>

enum { WORKERS = 3, EACH = 8000, BATCH = 4, WINDOW = 100 };

static int shared_socket;
static int shared_set;
static atomic_int in_flight;
static atomic_int taken;
static atomic_int faults;
static atomic_char times_seen[WORKERS * EACH];
static atomic_bool stop;

static int set_up(void **state)
{
    (void)state;
    in_flight = taken = faults = 0;
    stop = false;
    for (size_t i = 0; i < COUNT_OF(times_seen); i++)
        times_seen[i] = 0;
    shared_socket = echo_socket();
    shared_set = udpdk_epoll_create1(0);
    return 0;
}

static int tear_down(void **state)
{
    (void)state;
    udpdk_close(shared_socket);
    udpdk_close(shared_set);
    return faults;
}

struct crew {
    pthread_t threads[WORKERS];
    int numbers[WORKERS];
};

static void start(struct crew *crew, void *(*work)(void *number))
{
    for (int i = 0; i < WORKERS; i++) {
        crew->numbers[i] = i;
        assert_int_equal(pthread_create(&crew->threads[i], NULL, work, &crew->numbers[i]), 0);
    }
}

static void join(struct crew *crew)
{
    for (int i = 0; i < WORKERS; i++)
        pthread_join(crew->threads[i], NULL);
}

struct batch {
    int numbers[BATCH];
    struct iovec parts[BATCH];
    struct mmsghdr messages[BATCH];
};

static void prepare(struct batch *batch)
{
    for (int i = 0; i < BATCH; i++) {
        batch->parts[i] = (struct iovec){&batch->numbers[i], sizeof(int)};
        batch->messages[i].msg_hdr = (struct msghdr){.msg_iov = &batch->parts[i], .msg_iovlen = 1};
    }
}

/* The first worker sends singly, and the others in batches. */
static void *send_share(void *worker)
{
    int count = *(int *)worker ? BATCH : 1;
    struct batch batch;

    prepare(&batch);
    for (int first = *(int *)worker * EACH, end = first + EACH; first < end; first += count) {
        while (in_flight > WINDOW)
            usleep(50);
        in_flight += count;
        for (int i = 0; i < count; i++)
            batch.numbers[i] = first + i;
        faults += udpdk_sendmmsg(shared_socket, batch.messages, (unsigned)count, 0) != count;
    }
    return NULL;
}

static void record(int number, int last[WORKERS])
{
    times_seen[number]++;
    faults += number < last[number / EACH];
    last[number / EACH] = number;
    in_flight--;
    if (++taken == WORKERS * EACH)
        udpdk_shutdown(shared_socket, SHUT_RD);
}

static void *receive_share(void *worker)
{
    int last[WORKERS] = {0};
    struct batch batch;

    prepare(&batch);
    while (taken < WORKERS * EACH) {
        int count = udpdk_recvmmsg(shared_socket, batch.messages, *(int *)worker ? BATCH : 1,
                                   MSG_WAITFORONE, NULL);

        for (int i = 0; i < count && batch.messages[i].msg_len > 0; i++)
            record(batch.numbers[i], last);
    }
    return NULL;
}

static void exchange_all(void *(*receive)(void *))
{
    struct crew senders;
    struct crew receivers;

    start(&senders, send_share);
    start(&receivers, receive);
    join(&senders);
    join(&receivers);
    for (int i = 0; i < WORKERS * EACH; i++)
        assert_int_equal(times_seen[i], 1);
}

TEST(threads_share_a_socket_without_loss_or_disorder)
{
    exchange_all(receive_share);
}

static void *receive_in_turn(void *unused)
{
    static atomic_int inside;
    int last[WORKERS] = {0};
    struct epoll_event event;
    int number;

    (void)unused;
    while (taken < WORKERS * EACH && udpdk_epoll_wait(shared_set, &event, 1, -1) == 1) {
        faults += inside++ != 0;
        if (udpdk_recv(shared_socket, &number, sizeof(number), MSG_DONTWAIT) > 0)
            record(number, last);
        inside--;
        event.events = EPOLLIN | EPOLLONESHOT;
        faults += udpdk_epoll_ctl(shared_set, EPOLL_CTL_MOD, shared_socket, &event) != 0;
    }
    return NULL;
}

TEST(one_shot_gives_a_socket_to_one_thread_at_a_time)
{
    watch(shared_set, shared_socket, EPOLLIN | EPOLLONESHOT);
    exchange_all(receive_in_turn);
}

static void *change_things(void *worker)
{
    struct ip_mreqn group = {{inet_addr("239.1.1.1")}, {inet_addr(OURS)}, 0};
    struct epoll_event event = {.events = EPOLLIN};

    for (int round = 0; !stop; round++, usleep(200)) {
        int copy = udpdk_dup(shared_socket);

        udpdk_setsockopt(copy, SOL_SOCKET, round % 2 ? SO_RCVBUF : SO_SNDBUF,
                         &(int){200000 + round % 16 * 100000}, sizeof(int));
        udpdk_setsockopt(copy, SOL_IP, IP_TTL, &(int){1 + round % 200}, sizeof(int));
        udpdk_setsockopt(copy, SOL_UDPDK, UDPDK_POLLABLE, &(int){round % 2}, sizeof(int));
        udpdk_setsockopt(copy, SOL_IP, *(int *)worker ? IP_ADD_MEMBERSHIP : IP_DROP_MEMBERSHIP,
                         &group, sizeof(group));
        faults += udpdk_connect(copy, ECHO) != 0;
        faults += udpdk_epoll_ctl(shared_set, EPOLL_CTL_ADD, copy, &event) != 0;
        faults += udpdk_epoll_wait(shared_set, &(struct epoll_event){0}, 1, 0) < 0;
        faults += udpdk_epoll_ctl(shared_set, EPOLL_CTL_DEL, copy, NULL) != 0;
        udpdk_close(copy);
    }
    return NULL;
}

TEST(a_socket_can_be_changed_under_traffic)
{
    struct crew meddlers;

    start(&meddlers, change_things);
    exchange_all(receive_share);
    stop = true;
    join(&meddlers);
}

enum { REUSED_FD = 900 };

static void *use_what_is_there(void *worker)
{
    while (!stop) {
        udpdk_send(REUSED_FD, &(int){-1}, sizeof(int), MSG_DONTWAIT);
        udpdk_poll(&(struct pollfd){REUSED_FD, POLLIN, 0}, 1, *(int *)worker % 2);
        udpdk_recv(REUSED_FD, NULL, 0, MSG_PEEK | MSG_DONTWAIT);
        usleep(20);
    }
    return NULL;
}

TEST(a_reused_descriptor_never_sees_its_last_owners_datagrams)
{
    struct crew bystanders;

    udpdk_dup2(shared_socket, REUSED_FD);
    start(&bystanders, use_what_is_there);
    for (int round = 0; round < 300; round++) {
        int fd = new_socket();
        int number = -1;

        assert_int_equal(udpdk_bind(fd, AT(OURS, 20000 + round)), 0);
        assert_int_equal(udpdk_connect(fd, ECHO), 0);
        assert_int_equal(udpdk_dup2(fd, REUSED_FD), REUSED_FD);
        udpdk_close(fd);
        /* The bystanders' datagrams may fill the echo's socket, or this one. */
        for (int tries = 0; number < 0; tries++) {
            for (int i = 0; i < 2 && tries % 100 == 0; i++)
                udpdk_send(REUSED_FD, &round, sizeof(round), 0);
            assert_int_equal(udpdk_recv(REUSED_FD, &number, sizeof(number), 0), sizeof(number));
        }
        assert_int_equal(number, round);
    }
    stop = true;
    join(&bystanders);
    udpdk_close(REUSED_FD);
}

static void *ask_for_the_name(void *unused)
{
    struct sockaddr_in name;

    (void)unused;
    while (!stop)
        faults +=
            udpdk_getsockname(REUSED_FD, (struct sockaddr *)&name, &(socklen_t){sizeof(name)}) < 0;
    return NULL;
}

TEST(dup2_leaves_no_gap)
{
    struct crew bystanders;

    udpdk_dup2(shared_socket, REUSED_FD);
    start(&bystanders, ask_for_the_name);
    for (int round = 0; round < 100; round++) {
        int fd = new_socket();

        udpdk_dup2(fd, REUSED_FD);
        udpdk_close(fd);
    }
    stop = true;
    join(&bystanders);
    udpdk_close(REUSED_FD);
}

/* It comes before the next test, which leaves hundreds of doorbells to spare. */
TEST(a_sleeper_that_can_get_no_descriptor_still_receives)
{
    static struct reader readers[4 * WORKERS];
    struct rlimit limit;

    for (size_t i = 0; i < COUNT_OF(readers); i++)
        readers[i].fd = echo_socket();
    getrlimit(RLIMIT_NOFILE, &limit);
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){(rlim_t)readers[0].fd, limit.rlim_max});
    for (size_t i = 0; i < COUNT_OF(readers); i++)
        launch_reader(&readers[i], readers[i].fd, BY_RECV);
    usleep(50000); /* await_sleep() would need a descriptor */
    for (size_t i = 0; i < COUNT_OF(readers); i++) {
        udpdk_send(readers[i].fd, "abc", 3, 0);
        assert_int_equal(finish_reader(&readers[i]), 3);
    }
    setrlimit(RLIMIT_NOFILE, &limit);
    for (size_t i = 0; i < COUNT_OF(readers); i++)
        udpdk_close(readers[i].fd);
}

TEST(each_of_many_sleepers_is_woken)
{
    static struct reader readers[450];

    for (size_t i = 0; i < COUNT_OF(readers); i++)
        launch_reader(&readers[i], echo_socket(), (enum manner)(i % MANNERS));
    for (size_t i = 0; i < COUNT_OF(readers); i += 50)
        await_sleep(&readers[i]);
    for (size_t i = 0; i < COUNT_OF(readers); i++) {
        udpdk_send(readers[i].fd, "abc", 3, 0);
        assert_int_equal(finish_reader(&readers[i]), 3);
        udpdk_close(readers[i].fd);
    }
}

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#endif

/* Cancellation leaves ASan's marks on the frames that it ends, where destructors then run. */
static void clear_stack_marks(void *frame)
{
    (void)frame;
#ifdef __SANITIZE_ADDRESS__
    enum { DEPTH = 1 << 18 };

    __asan_unpoison_memory_region((char *)frame - DEPTH, DEPTH);
#endif
}

static void *exchange_for_ever(void *worker)
{
    static _Thread_local struct epoll_event event;
    static _Thread_local struct pollfd entry;

    entry = (struct pollfd){shared_socket, POLLIN, 0};
    pthread_cleanup_push(clear_stack_marks, __builtin_frame_address(0));
    for (;;) {
        if (*(int *)worker == 0) {
            udpdk_send(shared_socket, "x", 1, 0);
            udpdk_recv(shared_socket, NULL, 0, 0);
        } else if (*(int *)worker == 1) {
            udpdk_poll(&entry, 1, -1);
        } else {
            udpdk_epoll_wait(shared_set, &event, 1, -1);
        }
    }
    pthread_cleanup_pop(0);
    return NULL;
}

TEST(cancellation_at_any_moment_leaves_nothing_locked)
{
    struct crew crew;

    watch(shared_set, shared_socket, EPOLLIN | EPOLLET);
    for (unsigned round = 0; round < 100; round++) {
        start(&crew, exchange_for_ever);
        usleep(round * 7);
        for (int i = 0; i < WORKERS; i++)
            pthread_cancel(crew.threads[i]);
        join(&crew);
    }
    assert_echoes(echo_socket());
}

TEST(cleanup_ends_every_kind_of_wait)
{
    struct reader readers[MANNERS];

    for (enum manner manner = 0; manner < MANNERS; manner++) {
        launch_reader(&readers[manner], echo_socket(), manner);
        await_sleep(&readers[manner]);
    }
    udpdk_cleanup();
    for (enum manner manner = 0; manner < MANNERS; manner++)
        assert_int_equal(finish_reader(&readers[manner]), manner == BY_RECV ? -EBADF : -EINTR);
}

#define CASE(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        CASE(threads_share_a_socket_without_loss_or_disorder),
        CASE(one_shot_gives_a_socket_to_one_thread_at_a_time),
        CASE(a_socket_can_be_changed_under_traffic),
        CASE(a_reused_descriptor_never_sees_its_last_owners_datagrams),
        CASE(dup2_leaves_no_gap),
        CASE(a_sleeper_that_can_get_no_descriptor_still_receives),
        CASE(each_of_many_sleepers_is_woken),
        CASE(cancellation_at_any_moment_leaves_nothing_locked),
        cmocka_unit_test(cleanup_ends_every_kind_of_wait),
    };

    allow_all_descriptors();
    return udpdk_init_file(NULL) < 0 || cmocka_run_group_tests(tests, NULL, NULL);
}
