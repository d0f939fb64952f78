/* SPDX-License-Identifier: BSD-3-Clause */
/* Starting other programs. Within libc these call each other directly, so each must be interposed.
 */
#include "apps/run/preload/preload.h"

#include <alloca.h>
#include <stdarg.h>

EXPORTED int execve(const char *path, char *const argv[], char *const envp[])
{
    hand_over_inherited();
    return LIBC(execve)(path, argv, envp);
}

EXPORTED int execvpe(const char *file, char *const argv[], char *const envp[])
{
    hand_over_inherited();
    return LIBC(execvpe)(file, argv, envp);
}

EXPORTED int execveat(int fd, const char *path, char *const argv[], char *const envp[], int flags)
{
    hand_over_inherited();
    return LIBC(execveat)(fd, path, argv, envp, flags);
}

EXPORTED int fexecve(int fd, char *const argv[], char *const envp[])
{
    hand_over_inherited();
    return LIBC(fexecve)(fd, argv, envp);
}

EXPORTED int execv(const char *path, char *const argv[])
{
    return execve(path, argv, environ);
}

EXPORTED int execvp(const char *file, char *const argv[])
{
    return execvpe(file, argv, environ);
}

static int exec_list(__typeof__(execve) *exec, const char *name, const char *first, va_list rest,
                     bool has_environment)
{
    size_t count = 0;
    va_list copy;

    va_copy(copy, rest);
    for (const char *word = first; word; word = va_arg(copy, char *))
        count++;
    va_end(copy);

    char **argv =
        alloca((count + 1) * sizeof(*argv)); /* the child of a vfork() must not allocate */

    argv[0] = (char *)first;
    for (size_t i = 1; i <= count; i++)
        argv[i] = va_arg(rest, char *);
    return exec(name, argv, has_environment ? va_arg(rest, char **) : environ);
}

#define EXEC_LIST(exec, name, first, has_environment)                     \
    do {                                                                  \
        va_list rest;                                                     \
        va_start(rest, first);                                            \
        int result = exec_list(exec, name, first, rest, has_environment); \
        va_end(rest);                                                     \
        return result;                                                    \
    } while (0)

EXPORTED int execl(const char *path, const char *arg, ...)
{
    EXEC_LIST(execve, path, arg, false);
}

EXPORTED int execle(const char *path, const char *arg, ...)
{
    EXEC_LIST(execve, path, arg, true);
}

EXPORTED int execlp(const char *file, const char *arg, ...)
{
    EXEC_LIST(execvpe, file, arg, false);
}

EXPORTED int posix_spawn(pid_t *pid, const char *path,
                         const posix_spawn_file_actions_t *file_actions,
                         const posix_spawnattr_t *attrp, char *const argv[], char *const envp[])
{
    hand_over_inherited();
    return LIBC(posix_spawn)(pid, path, file_actions, attrp, argv, envp);
}

EXPORTED int posix_spawnp(pid_t *pid, const char *file,
                          const posix_spawn_file_actions_t *file_actions,
                          const posix_spawnattr_t *attrp, char *const argv[], char *const envp[])
{
    hand_over_inherited();
    return LIBC(posix_spawnp)(pid, file, file_actions, attrp, argv, envp);
}

/* The list of actions is opaque, so this cannot wait for the spawn. */
EXPORTED int posix_spawn_file_actions_adddup2(posix_spawn_file_actions_t *file_actions, int fd,
                                              int newfd)
{
    hand_over(fd, "it is given to a child of posix_spawn");
    return LIBC(posix_spawn_file_actions_adddup2)(file_actions, fd, newfd);
}

EXPORTED int system(const char *command)
{
    if (command)
        hand_over_inherited();
    return LIBC(system)(command);
}

EXPORTED FILE *popen(const char *command, const char *modes)
{
    hand_over_inherited();
    return LIBC(popen)(command, modes);
}
