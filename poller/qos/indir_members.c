/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Keeps the indirection tables in step with the L4 switch's groups. A table has the same number in
 * every engine.
 */
#include "poller/qos/classifier.h"

#include <errno.h>

static struct sock *sock_of(struct binding *binding)
{
    return container_of(binding, struct sock, binding);
}

static struct indir *indir_in(const struct shared *shared, unsigned engine, unsigned number)
{
    return &shared->engines[engine]->classifier->indirs[number - 1];
}

static bool may_be_member(const struct binding *binding)
{
    return binding->reuse_port && !binding->is_tunnel && binding->remote.port == 0 &&
           (!binding->protocol || binding->has_prefix);
}

/* A group keeps its mode while its table has members. Before that, the newest request decides. */
static int steering_of(const struct shared *shared, struct binding *group)
{
    int by = 0;

    for (struct binding *one = group; one; one = one->older) {
        if (may_be_member(one) && sock_of(one)->indir)
            return indir_in(shared, 0, sock_of(one)->indir)->by;
        if (may_be_member(one) && !by)
            by = sock_of(one)->settings.steering;
    }
    return by;
}

int indirs_admit(const struct shared *shared, const struct sock *sock, int by)
{
    if (sock->indir)
        return indir_in(shared, 0, sock->indir)->by == by ? 0 : -EBUSY;
    return by && shared->policy.indir_count == MAX_INDIRS ? -ENOBUFS : 0;
}

static void leave(struct shared *shared, struct sock *sock, bool is_closing)
{
    unsigned number = sock->indir;

    sock->indir = 0;
    for (unsigned i = 0; i < shared->engine_count; i++)
        indir_remove(shared->engines[i], indir_in(shared, i, number), sock, is_closing);
    if (indir_in(shared, 0, number)->member_count > 0)
        return;
    for (unsigned i = 0; i < shared->engine_count; i++)
        memset(indir_in(shared, i, number), 0, sizeof(struct indir));
    shared->policy.indir_count--;
}

void indirs_remove_sock(struct shared *shared, struct sock *sock)
{
    leave(shared, sock, true);
    classifiers_follow_policy(shared);
}

static void join(struct shared *shared, unsigned number, struct sock *sock)
{
    sock->indir = (uint8_t)number;
    for (unsigned i = 0; i < shared->engine_count; i++)
        indir_add(shared->engines[i], indir_in(shared, i, number), sock);
}

/* The number of the group's table, else of an unused table, else zero. */
static unsigned number_for(const struct shared *shared, struct binding *group)
{
    for (struct binding *one = group; one; one = one->older)
        if (may_be_member(one) && sock_of(one)->indir)
            return sock_of(one)->indir;
    for (unsigned number = 1; number <= MAX_INDIRS; number++)
        if (!indir_in(shared, 0, number)->by)
            return number;
    return 0;
}

static void follow_group(struct shared *shared, struct binding *group)
{
    int by = steering_of(shared, group);
    unsigned number = by ? number_for(shared, group) : 0;

    if (number == 0)
        return;
    for (struct binding *one = group; one; one = one->older)
        if (may_be_member(one) && !sock_of(one)->indir)
            join(shared, number, sock_of(one));
    shared->policy.indir_count += !indir_in(shared, 0, number)->by;
    for (unsigned i = 0; i < shared->engine_count; i++) {
        struct indir *indir = indir_in(shared, i, number);

        if (!indir->by)
            indir_begin(shared->engines[i], indir);
        indir->by = by;
        indir->place = binding_place(group);
        indir->device = group->device;
    }
}

static bool belongs(const struct indir *indir, const struct binding *binding)
{
    return may_be_member(binding) && binding_place(binding) == indir->place &&
           binding->device == indir->device;
}

void indirs_follow_port(struct shared *shared, unsigned place)
{
    if (!shared->engines[0]->classifier || place == 0)
        return;
    for (unsigned number = 1; number <= MAX_INDIRS; number++) {
        const struct indir *indir = indir_in(shared, 0, number);
        const struct indir_member *next =
            indir->place == place ? LIST_FIRST(&indir->members) : NULL;

        while (next) {
            struct sock *sock = next->sock;

            next = LIST_NEXT(next, link);
            if (!belongs(indir, &sock->binding))
                leave(shared, sock, false);
        }
    }
    for (struct binding *group = shared->l4_switch.ports[place]; group; group = group->next_group)
        follow_group(shared, group);
    classifiers_follow_policy(shared);
}
