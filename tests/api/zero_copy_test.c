/* SPDX-License-Identifier: BSD-3-Clause */
/* Zero copy, against an echo server. At the end it waits, so that its pool can be counted. */
#include "tests/api/sockets.h"

#include <netinet/udp.h>
#include <signal.h>
#include <udpdk/zero_copy.h>

enum { BURST = 32, MORE_THAN_THE_POOL = 30000, RACES = 5000 };

static struct udpdk_buffer buffers[MORE_THAN_THE_POOL];

static void fill(struct udpdk_buffer *buffer, unsigned seed)
{
    for (size_t i = 0; i < buffer->length; i++)
        ((uint8_t *)buffer->data)[i] = (uint8_t)(seed + i * 7);
}

static void assert_filled(const struct udpdk_buffer *buffer, size_t length, unsigned seed)
{
    assert_int_equal(buffer->length, length);
    assert_true((char *)buffer->data - (char *)buffer->begin >= UDPDK_BUFFER_HEADROOM);
    assert_true((char *)buffer->data + length <= (char *)buffer->end);
    for (size_t i = 0; i < length; i++)
        assert_int_equal(((uint8_t *)buffer->data)[i], (uint8_t)(seed + i * 7));
}

static struct udpdk_buffer filled(size_t size, unsigned seed)
{
    struct udpdk_buffer buffer;

    assert_int_equal(udpdk_buffers_get(&buffer, 1, size), 1);
    fill(&buffer, seed);
    return buffer;
}

static void receive_all(int fd, struct udpdk_buffer *into, unsigned count)
{
    for (unsigned got = 0; got < count;) {
        int more = udpdk_buffers_receive(fd, into + got, count - got, 0);

        assert_in_range(more, 1, count - got);
        got += (unsigned)more;
    }
}

static int patient(int fd)
{
    assert_int_equal(set_timeout(fd, SO_RCVTIMEO, 20, 0), 0);
    return fd;
}

static struct udpdk_buffer echo_of(int fd, struct udpdk_buffer buffer)
{
    assert_int_equal(udpdk_buffers_send(fd, &buffer, 1, 0), 1);
    receive_all(fd, &buffer, 1);
    return buffer;
}

TEST(a_burst_comes_back_in_order_and_can_be_sent_again)
{
    int fd = patient(new_socket());

    assert_int_equal(udpdk_buffers_get(buffers, 2 * BURST, 100), 2 * BURST);
    for (unsigned i = 0; i < 2 * BURST; i++) {
        buffers[i].length = 20 + i;
        memcpy(&buffers[i].address, ECHO);
        fill(&buffers[i], i);
    }
    for (int round = 0; round < 3; round++) {
        assert_int_equal(udpdk_buffers_send(fd, buffers, 2 * BURST, 0), 2 * BURST);
        receive_all(fd, buffers, 2 * BURST);
        for (unsigned i = 0; i < 2 * BURST; i++)
            assert_filled(&buffers[i], 20 + i, i);
    }
    assert_int_equal(buffers[0].address.v4.sin_addr.s_addr, inet_addr(PEER));
    assert_int_equal(udpdk_buffers_return(buffers, 2 * BURST), 0);
    udpdk_close(fd);
}

TEST(every_size_arrives_whole)
{
    static const size_t sizes[] = {0, 1, 17, 18, 1472, 1473, 2006, 2007, 8000, 65507};
    int fd = patient(echo_socket());

    for (unsigned i = 0; i < COUNT_OF(sizes); i++) {
        struct udpdk_buffer buffer = echo_of(fd, filled(sizes[i], i));

        assert_filled(&buffer, sizes[i], i);
        buffer = echo_of(fd, buffer);
        assert_filled(&buffer, sizes[i], i);
        assert_int_equal(udpdk_buffers_return(&buffer, 1), 0);
    }
    udpdk_close(fd);
}

TEST(a_header_is_added_and_removed_in_place)
{
    int fd = patient(echo_socket());
    struct udpdk_buffer buffer = echo_of(fd, filled(40, 1));
    size_t header = (size_t)((char *)buffer.data - (char *)buffer.begin);

    buffer.data = memset(buffer.begin, 'h', header);
    buffer.length += header;
    buffer = echo_of(fd, buffer);
    assert_int_equal(buffer.length, header + 40);
    assert_int_equal(((char *)buffer.data)[header - 1], 'h');
    buffer.data = (char *)buffer.data + header;
    buffer.length -= header;
    buffer = echo_of(fd, buffer);
    assert_filled(&buffer, 40, 1);

    buffer.length = 3; /* with no room for the frame's padding */
    buffer.data = (char *)buffer.end - buffer.length;
    fill(&buffer, 2);
    buffer = echo_of(fd, buffer);
    assert_filled(&buffer, 3, 2);
    assert_int_equal(udpdk_buffers_return(&buffer, 1), 0);
    udpdk_close(fd);
}

TEST(a_buffer_is_returned_only_once)
{
    int fd = patient(echo_socket());

    for (size_t size = 10; size < 20000; size *= 1000) {
        struct udpdk_buffer stale = filled(size, 0);

        assert_int_equal(udpdk_buffers_return(&stale, 1), 0);

        struct udpdk_buffer fresh = filled(size, 1);
        struct udpdk_buffer mixed[] = {stale, fresh, {0}, fresh, filled(size, 2)};

        assert_ptr_equal(fresh.handle, stale.handle);
        assert_fails(udpdk_buffers_return(&stale, 1), EINVAL);
        assert_fails(udpdk_buffers_send(fd, &stale, 1, 0), EINVAL);
        assert_filled(&fresh, size, 1);
        assert_fails(udpdk_buffers_return(mixed, COUNT_OF(mixed)), EINVAL);
        assert_fails(udpdk_buffers_return(&mixed[4], 1), EINVAL);

        struct udpdk_buffer twice[2];

        twice[0] = twice[1] = filled(size, 3);
        assert_int_equal(udpdk_buffers_send(fd, twice, 2, 0), 1);
        assert_fails(udpdk_buffers_return(twice, 1), EINVAL);
        assert_int_equal(udpdk_recv(fd, NULL, 0, MSG_TRUNC), size);
    }
    udpdk_close(fd);
}

static void *return_each(void *successes)
{
    for (unsigned i = 0; i < RACES; i++)
        *(unsigned *)successes += udpdk_buffers_return(&buffers[i], 1) == 0;
    return NULL;
}

TEST(of_two_threads_that_return_a_buffer_one_fails)
{
    unsigned successes[2] = {0};
    pthread_t other;

    for (unsigned i = 0; i < RACES; i++)
        buffers[i] = filled(1, 0);
    pthread_create(&other, NULL, return_each, &successes[0]);
    return_each(&successes[1]);
    pthread_join(other, NULL);
    assert_int_equal(successes[0] + successes[1], RACES);
}

TEST(what_cannot_be_sent_stays_the_callers)
{
    int fd = new_socket();
    struct udpdk_buffer buffer = filled(10, 5);
    struct udpdk_buffer wrong = buffer;

    assert_fails(udpdk_buffers_send(fd, &buffer, 1, 0), EDESTADDRREQ);
    assert_int_equal(udpdk_connect(patient(fd), ECHO), 0);
    assert_fails(udpdk_buffers_send(fd, &buffer, 1, MSG_MORE), EINVAL);
    assert_fails(udpdk_buffers_send(STDERR_FILENO, &buffer, 1, 0), ENOTSOCK);
    assert_fails(udpdk_buffers_send(-1, &buffer, 1, 0), EBADF);
    wrong.data = (char *)buffer.begin - 1;
    assert_fails(udpdk_buffers_send(fd, &wrong, 1, 0), EINVAL);
    wrong.data = (char *)buffer.end - 9;
    assert_fails(udpdk_buffers_send(fd, &wrong, 1, 0), EINVAL);
    buffer = echo_of(fd, buffer);
    assert_filled(&buffer, 10, 5);
    assert_int_equal(udpdk_buffers_return(&buffer, 1), 0);

    buffer = filled(UDPDK_BUFFER_MAX, 0);
    assert_fails(udpdk_buffers_send(fd, &buffer, 1, 0), EMSGSIZE);
    assert_int_equal(udpdk_buffers_return(&buffer, 1), 0);
    assert_fails(udpdk_buffers_get(&buffer, 1, UDPDK_BUFFER_MAX + 1), EMSGSIZE);
    udpdk_close(fd);
}

TEST(a_receive_ends_as_any_other_does)
{
    int fd = echo_socket();

    assert_fails(udpdk_buffers_receive(fd, buffers, 1, MSG_DONTWAIT), EAGAIN);
    assert_fails(udpdk_buffers_receive(fd, buffers, 1, MSG_PEEK), EINVAL);
    assert_int_equal(set_timeout(fd, SO_RCVTIMEO, 0, 1000), 0);
    assert_fails(udpdk_buffers_receive(fd, buffers, 1, 0), EAGAIN);
    assert_int_equal(udpdk_shutdown(fd, SHUT_RD), 0);
    assert_int_equal(udpdk_buffers_receive(fd, buffers, 1, 0), 0);
    udpdk_close(fd);
}

TEST(segments_pass_between_local_sockets)
{
    int fd = patient(bound_socket(7000));
    struct udpdk_buffer buffer = filled(250, 9);

    assert_int_equal(udpdk_setsockopt(fd, SOL_UDP, UDP_GRO, &(int){1}, sizeof(int)), 0);
    memcpy(&buffer.address, LOCAL(7000));
    buffer.segment_size = 100;
    buffer = echo_of(fd, buffer);
    assert_filled(&buffer, 250, 9);
    assert_int_equal(buffer.segment_size, 100);
    assert_int_equal(udpdk_setsockopt(fd, SOL_UDP, UDP_GRO, &(int){0}, sizeof(int)), 0);
    assert_int_equal(udpdk_buffers_send(fd, &buffer, 1, 0), 1);
    receive_all(fd, buffers, 3);
    assert_filled(&buffers[2], 50, 9 + 200 * 7);
    assert_int_equal(buffers[2].segment_size, 0);
    assert_int_equal(udpdk_buffers_return(buffers, 3), 0);
    udpdk_close(fd);
}

TEST(a_buffer_outlives_its_socket)
{
    int fd = patient(echo_socket());
    struct udpdk_buffer buffer = echo_of(fd, filled(500, 4));

    udpdk_close(fd);
    fd = patient(echo_socket());
    assert_echoes(fd);
    buffer = echo_of(fd, buffer);
    assert_filled(&buffer, 500, 4);
    assert_int_equal(udpdk_buffers_return(&buffer, 1), 0);
    udpdk_close(fd);
}

TEST(a_hoarder_leaves_enough_for_traffic)
{
    int fd = patient(echo_socket());
    unsigned held = 0;

    for (int more; (more = udpdk_buffers_get(buffers + held, BURST, 1)) > 0;)
        held += (unsigned)more;
    assert_int_equal(errno, ENOBUFS);
    assert_in_range(held, 8000, MORE_THAN_THE_POOL - BURST);
    assert_echoes(fd);
    assert_int_equal(udpdk_buffers_return(buffers, held), 0);
    udpdk_close(fd);
}

/* Until the pool is at its lowest floor. Returns how many it has put in `buffers`. */
static unsigned hoard_received(size_t size)
{
    static const char zeros[3000];
    int fd = bound_socket(7000);
    unsigned held = 0;

    for (int more; (more = udpdk_buffers_get(buffers + held, BURST, size)) > 0;)
        held += (unsigned)more;
    while (udpdk_sendto(fd, zeros, size, MSG_DONTWAIT, LOCAL(7000)) >= 0 &&
           udpdk_buffers_receive(fd, buffers + held, 1, MSG_DONTWAIT) == 1)
        held++;
    udpdk_close(fd);
    return held;
}

/* Nothing else would bring the buffers back that it might wait for. */
TEST(a_hoarder_can_send_what_it_has)
{
    for (size_t size = 3; size <= 3000; size *= 1000) {
        int fd = echo_socket();

        assert_echoes(patient(fd));
        assert_int_equal(set_timeout(fd, SO_SNDTIMEO, 2, 0), 0);

        unsigned held = hoard_received(size);

        for (unsigned i = 0; i < 2 * BURST; i++)
            buffers[i].address.any.sa_family = AF_UNSPEC;

        int sent = udpdk_buffers_send(fd, buffers, 2 * BURST, 0);

        sent = sent < 0 ? 0 : sent;
        assert_int_equal(udpdk_buffers_return(buffers + sent, held - (unsigned)sent), 0);
        assert_int_equal(sent, 2 * BURST);
        udpdk_close(fd);
    }
}

TEST(a_backlog_beyond_the_pool_is_received_as_buffers_come_back)
{
    enum { COUNT = 20000 };
    int fd = bound_socket(7000);
    unsigned held = 0;

    assert_int_equal(
        udpdk_setsockopt(fd, SOL_SOCKET, SO_RCVBUFFORCE, &(int){32 << 20}, sizeof(int)), 0);
    for (unsigned i = 0; i < COUNT; i++) {
        struct udpdk_buffer buffer = filled(i % 1000 ? 20 : 9000, i);

        assert_int_equal(udpdk_sendto(fd, buffer.data, buffer.length, 0, LOCAL(7000)),
                         buffer.length);
        assert_int_equal(udpdk_buffers_return(&buffer, 1), 0);
    }
    for (unsigned next = 0; next < COUNT;) {
        int more = udpdk_buffers_receive(fd, buffers + held, BURST, MSG_DONTWAIT);

        if (more < 0) {
            assert_int_equal(errno, EAGAIN);
            assert_true(held > 8000);
            assert_int_equal(udpdk_buffers_return(buffers, held), 0);
            held = 0;
        }
        for (; more > 0; more--, next++)
            assert_filled(&buffers[held++], next % 1000 ? 20 : 9000, next);
    }
    assert_int_equal(udpdk_buffers_return(buffers, held), 0);
    udpdk_close(fd);
}

static void *get_one_buffer(void *argument)
{
    struct reader *reader = argument;
    struct udpdk_buffer buffer;

    reader->id = gettid();
    reader->result = udpdk_buffers_receive(reader->fd, &buffer, 1, 0);
    if (reader->result == 1)
        udpdk_buffers_return(&buffer, 1);
    return NULL;
}

TEST(a_blocking_receive_waits_for_buffers_to_come_back)
{
    struct reader reader = {.fd = bound_socket(7000)};
    unsigned held = 0;

    assert_int_equal(
        udpdk_setsockopt(reader.fd, SOL_SOCKET, SO_RCVBUFFORCE, &(int){32 << 20}, sizeof(int)), 0);
    for (unsigned i = 0; i < 20000; i++)
        assert_int_equal(udpdk_sendto(reader.fd, "x", 1, 0, LOCAL(7000)), 1);
    for (int more;
         (more = udpdk_buffers_receive(reader.fd, buffers + held, BURST, MSG_DONTWAIT)) > 0;)
        held += (unsigned)more;
    assert_int_equal(set_timeout(reader.fd, SO_RCVTIMEO, 0, 20000), 0);
    assert_fails(udpdk_buffers_receive(reader.fd, buffers + held, 1, 0), EAGAIN);
    assert_int_equal(set_timeout(reader.fd, SO_RCVTIMEO, 0, 0), 0);
    assert_int_equal(pthread_create(&reader.thread, NULL, get_one_buffer, &reader), 0);
    await_sleep(&reader);
    assert_int_equal(udpdk_buffers_return(buffers, held), 0);
    pthread_join(reader.thread, NULL);
    assert_int_equal(reader.result, 1);
    udpdk_close(reader.fd);
}

TEST(a_buffer_ends_with_its_instance)
{
    struct udpdk_buffer old[] = {filled(10, 0), filled(10000, 0)};

    udpdk_cleanup();
    assert_fails(udpdk_buffers_return(old, 2), EINVAL);
    assert_fails(udpdk_buffers_get(buffers, 1, 1), ENETDOWN);
    assert_int_equal(udpdk_init_file(NULL), 0);
    assert_fails(udpdk_buffers_return(old, 1), EINVAL);
    assert_fails(udpdk_buffers_return(old + 1, 1), EINVAL);
    old[0] = filled(10, 0);
    assert_int_equal(udpdk_buffers_return(old, 1), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_burst_comes_back_in_order_and_can_be_sent_again),
        cmocka_unit_test(every_size_arrives_whole),
        cmocka_unit_test(a_header_is_added_and_removed_in_place),
        cmocka_unit_test(a_buffer_is_returned_only_once),
        cmocka_unit_test(of_two_threads_that_return_a_buffer_one_fails),
        cmocka_unit_test(what_cannot_be_sent_stays_the_callers),
        cmocka_unit_test(a_receive_ends_as_any_other_does),
        cmocka_unit_test(segments_pass_between_local_sockets),
        cmocka_unit_test(a_buffer_outlives_its_socket),
        cmocka_unit_test(a_hoarder_leaves_enough_for_traffic),
        cmocka_unit_test(a_hoarder_can_send_what_it_has),
        cmocka_unit_test(a_backlog_beyond_the_pool_is_received_as_buffers_come_back),
        cmocka_unit_test(a_blocking_receive_waits_for_buffers_to_come_back),
    };
    const struct CMUnitTest last[] = {cmocka_unit_test(a_buffer_ends_with_its_instance)};
    sigset_t go_on;

    sigemptyset(&go_on);
    sigaddset(&go_on, SIGUSR1);
    sigprocmask(SIG_BLOCK, &go_on, NULL);
    if (udpdk_init_file(NULL) < 0)
        return 1;

    int failed = cmocka_run_group_tests(tests, NULL, NULL);

    fputs("all returned\n", stderr);
    sigwait(&go_on, &(int){0});
    return failed || cmocka_run_group_tests(last, NULL, NULL);
}
