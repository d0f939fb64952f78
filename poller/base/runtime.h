/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * An instance's files: a folder of its own, and what DPDK makes under its prefix.
 *
 * The application and its poller hold a lock on the folder. Whichever of them ends last removes the
 * files; if both are killed, the next start does.
 */
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <stddef.h>
#include <sys/types.h>

enum {
    NAME_SIZE = 33,
    /* Leaves room for a file name within a Unix socket's 108 bytes. */
    FOLDER_SIZE = 96,
};

struct runtime {
    char name[NAME_SIZE];
    char folder[FOLDER_SIZE];
    int lock; /* -1 while there is no folder */
};

/* Whether `c` may appear in a name. The first character may not be a dot. */
bool runtime_name_allows(char c);

/* PROGRAM-PID. */
void runtime_default_name(char name[NAME_SIZE]);

/* Where instances have their folders: in the order in which one is looked for by its name. */
enum runtime_base { RUNTIME_IN_SESSION, RUNTIME_IN_TMP, RUNTIME_IN_RUN, RUNTIME_BASES };

/* False if this process has no such base. */
bool runtime_folder_in(enum runtime_base base, const char *name, char folder[FOLDER_SIZE]);

/* Removes the files of this user's dead instances. */
void runtime_sweep(void);

/* Lets other users reach the sockets in the folder, as far as each one's own mode allows. */
void runtime_open_to_others(const struct runtime *runtime);

/* Gives another user the files that DPDK and its drivers open again. The folder stays ours. */
void runtime_hand_over(const struct runtime *runtime, uid_t user);

/* Clears away dead instances and makes the folder. -EEXIST: a live instance has the name. */
int runtime_claim(struct runtime *runtime, const char *name);

/* The value for the EAL's --file-prefix. */
void runtime_prefix(const char *name, char *prefix, size_t size);

/* Removes what DPDK made for the instance `name`. */
void runtime_remove_dpdk_files(const char *name);

/* Makes DPDK's folder for the instance, unless it is there. Fails unless it is ours alone. */
int runtime_make_dpdk_folder(const char *name, char path[PATH_MAX + NAME_MAX]);

/* The bytes that are free for DPDK's files, and in `path` where those go. */
size_t runtime_room_for_dpdk(char path[PATH_MAX]);

/* Removes all the instance's files, and gives up the lock. */
void runtime_release(struct runtime *runtime);
