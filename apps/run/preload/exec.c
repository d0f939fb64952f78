/* SPDX-License-Identifier: BSD-3-Clause */
/* The exec family. Within libc they call each other directly, so each must be interposed. */
#include "apps/run/preload/preload.h"

#include <alloca.h>
#include <stdarg.h>

/* The next program can use a socket only if it has been released to the kernel. */
static void release_inherited_sockets(void)
{
    if (descriptors_end == 0 || is_vfork_child())
        return;
    for (int fd = 0; fd < descriptors_end; fd++)
        if (is_udpdks_socket(fd) && LIBC(fcntl)(fd, F_GETFD) == 0)
            library.release_for(fd, "it stays open across an exec");
}

EXPORTED int execve(const char *path, char *const argv[], char *const envp[])
{
    release_inherited_sockets();
    return LIBC(execve)(path, argv, envp);
}

EXPORTED int execvpe(const char *file, char *const argv[], char *const envp[])
{
    release_inherited_sockets();
    return LIBC(execvpe)(file, argv, envp);
}

EXPORTED int execveat(int fd, const char *path, char *const argv[], char *const envp[], int flags)
{
    release_inherited_sockets();
    return LIBC(execveat)(fd, path, argv, envp, flags);
}

EXPORTED int fexecve(int fd, char *const argv[], char *const envp[])
{
    release_inherited_sockets();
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
