/* berth's seccomp filters. filter-rules.c has their rules, and compiles them at build time. */
#pragma once

#include <errno.h>
#include <linux/audit.h>
#include <linux/filter.h>
#include <linux/openat2.h>
#include <linux/seccomp.h>
#include <stdint.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

/* For every command, on every backend. */
extern const struct sock_fprog command_filter;
/* On top of that, for file tools: no sockets at all. */
extern const struct sock_fprog worker_filter;
/* On top of it, for --root: changes of owner and identity succeed and do nothing, as there is only one user.
 */
extern const struct sock_fprog root_filter;
/* Reports openat2(), as every guard does too. Without a listener the call fails with ENOSYS. */
extern const struct sock_fprog open_how_filter;
/* For virtiofsd, which dies where setgroups() is refused, as it is in a namespace of one uid. */
extern const struct sock_fprog file_server_filter;

/* Which calls are reported to the keeper's guard. Each level includes those before it. */
typedef enum : unsigned {
    GUARD_NONE,
    GUARD_SPECIAL_FILES, /* those that make a Unix socket or a named pipe */
    GUARD_WRITES, /* those that make, move or remove any name, and those that begin to write to a file */
    GUARD_READS,  /* every open that can open a regular file */
} GuardLevel;
/* By level, from GUARD_SPECIAL_FILES on. */
extern const struct sock_fprog guard_filters[];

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
    CALL_NAMES_NO_FILE,
    CALL_OPENS,
    CALL_TRUNCATES,
    CALL_MAKES_FOLDER,
    CALL_MAKES_NODE,
    CALL_MAKES_SYMLINK,
    CALL_LINKS,
    CALL_REMOVES,
    CALL_RENAMES,
} CallEffect;

/* Where a call differs from others with its effect. */
typedef enum : int {
    FORM_PLAIN,
    FORM_CREAT,      /* the flags are implied */
    FORM_OPEN_HOW,   /* they are in a struct, out of a filter's sight */
    FORM_BIND,       /* the path is in a sockaddr_un, whose length is the next argument */
    FORM_SOCKETCALL, /* the same, with the arguments in an array of 32-bit words */
} CallForm;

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
    PathArguments source; /* of a rename or a link */
    int flags;            /* which argument has the flags, or the mode of a node */
    CallForm form;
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

/* Returns the listener. A process can have one, and EBUSY says that it has. */
[[nodiscard]] static inline int filter_install_with_listener(const struct sock_fprog *filter)
{
    /* Linux 5.19. Without it, a signal can interrupt a call that is already being judged. */
    constexpr unsigned wait_killable = 1U << 5;
    int listener = filter_install(filter, SECCOMP_FILTER_FLAG_NEW_LISTENER | wait_killable);
    if (listener < 0 && errno == EINVAL)
        return filter_install(filter, SECCOMP_FILTER_FLAG_NEW_LISTENER);
    return listener;
}

/* A 64-bit program can make a 32-bit call with more in its registers, which is reported but not used. */
static inline uint64_t seccomp_argument(const struct seccomp_notif *notice, int index)
{
    uint64_t value = notice->data.args[index];
    return notice->data.arch & __AUDIT_ARCH_64BIT ? value : (uint32_t)value;
}

/*
 * A second thread can still set the bit after this check. That gives only an empty file, because the kernel
 * clears the bit at the first write.
 */
static inline bool open_how_sets_uid(const struct open_how *how)
{
    return how->mode & S_ISUID;
}
