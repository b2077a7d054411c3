/* berth's seccomp filters. filter-rules.c has their rules, and compiles them at build time. */
#pragma once

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stdint.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

/* For every command, on every backend. */
extern const struct sock_fprog command_filter;
/* On top of that, for file tools: no sockets at all. */
extern const struct sock_fprog worker_filter;
/* On top of it, for --root: changes of owner and identity succeed and do nothing, as there is only one user.
 */
extern const struct sock_fprog root_filter;
/* For virtiofsd, which dies where setgroups() is refused, as it is in a namespace of one uid. */
extern const struct sock_fprog file_server_filter;
/* Reports each of the guarded calls to the keeper, which enforces nodelete. */
extern const struct sock_fprog guard_filter;

/*
 * For berth's own helpers that read hostile bytes; see confine_helper(). These list what is allowed, and all
 * else fails with EPERM. None lets a process write to a file by name, start a program, or signal or trace
 * another.
 */

/* Only memory, and the descriptors that the process already has. */
extern const struct sock_fprog parser_filter;
/* That, threads and TCP connections: still no files and no Unix sockets. */
extern const struct sock_fprog proxy_filter;
/* That, other sockets, and reading files, as NSS modules need. */
extern const struct sock_fprog resolver_filter;

/* From this version on, Landlock adds what no filter can: it keeps commands from the host's sockets. */
#define LANDLOCK_ABI_WITH_SOCKETS 9

typedef enum : int {
    CALL_CREATES,
    CALL_OPENS, /* creates if the open_how after its path says so, which is out of a filter's sight */
    CALL_REMOVES,
    CALL_RENAMES,
} CallEffect;

constexpr int NO_ARGUMENT = -1;

/* Which arguments of a call hold a folder's descriptor and a path. */
typedef struct {
    int dir, path;
} PathArguments;

typedef struct {
    uint32_t arch;
    int number;
    CallEffect effect;
    PathArguments target;
    PathArguments source; /* of a rename */
    int rename_flags;
    int socket_address; /* whether the path is inside a sockaddr_un, whose length is the next argument */
} GuardedCall;

/* Ends with an `arch` of 0. */
extern const GuardedCall *const guarded_calls;

/* Returns as seccomp() does. Forbids gaining privileges too, without which a filter needs CAP_SYS_ADMIN. */
[[nodiscard]] static inline int filter_install(const struct sock_fprog *filter, unsigned flags)
{
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0)
        return -1;
    return (int)syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags, filter);
}
