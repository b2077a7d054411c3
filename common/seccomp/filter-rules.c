/*
 * The rules of berth's seccomp filters. This is a build tool: it compiles one filter with libseccomp and
 * writes the BPF program to stdout. filters.c embeds the programs, so that no start pays for compiling them.
 */
#include "base/base.h"
#include "seccomp/filters.h"

#include <errno.h>
#include <fcntl.h>
#include <glib.h>
#include <linux/sockios.h>
#include <sched.h>
#include <seccomp.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/stat.h>

/* The kernel ignores the upper half of an int argument, so a rule must ignore it too. */
#define INT_IS(index, value) SCMP_CMP(index, SCMP_CMP_MASKED_EQ, 0xffffffffU, value)
#define HAS_BITS(index, bits) SCMP_CMP(index, SCMP_CMP_MASKED_EQ, bits, bits)
/* Calls newer than some libseccomp releases. Since 5.1 a new call has one number on every architecture. */
static constexpr unsigned NR_FCHMODAT2 = 452;

#ifdef __x86_64__
static const uint32_t architectures[] = {SCMP_ARCH_X86_64, SCMP_ARCH_X86};
#elifdef __aarch64__
static const uint32_t architectures[] = {SCMP_ARCH_AARCH64, SCMP_ARCH_ARM};
#else
#error "berth has no seccomp rules for this architecture"
#endif

static const char *const refused_calls[] = {
    /* State of the kernel that namespaces do not divide. */
    "syslog",
    "acct",
    "quotactl",
    "quotactl_fd",
    "add_key",
    "keyctl",
    "request_key",
    /* A new user namespace brings back capabilities, and with them mounts and much of the kernel's code. */
    "unshare",
    "setns",
    "mount",
    "umount",
    "umount2",
    "pivot_root",
    "chroot",
    /* Frequent ways into the kernel that builds and tests do without. */
    "bpf",
    "perf_event_open",
    "userfaultfd",
    "uselib",
    "modify_ldt",
    "open_by_handle_at",
    "move_pages",
    "migrate_pages",
};

/* ENOSYS makes callers fall back to an older call, whose arguments a filter can read. */
static const char *const absent_calls[] = {
    "clone3",
    "open_tree",
    "move_mount",
    "fsopen",
    "fsconfig",
    "fsmount",
    "fspick",
    "mount_setattr",
    /* A ring opens sockets and files without passing any filter. */
    "io_uring_setup",
    "io_uring_enter",
    "io_uring_register",
};

/* A setuid file left in a share would let other users of the host act as this one. */
static const struct {
    const char *name;
    unsigned mode;
    int flags; /* the mode of open() is read only with O_CREAT or O_TMPFILE */
} mode_calls[] = {
    {"chmod", 1, NO_ARGUMENT},
    {"fchmod", 1, NO_ARGUMENT},
    {"fchmodat", 2, NO_ARGUMENT},
    {"creat", 1, NO_ARGUMENT},
    {"mknod", 1, NO_ARGUMENT},
    {"mknodat", 2, NO_ARGUMENT},
    {"open", 2, 1},
    {"openat", 3, 2},
};

#define NONE {NO_ARGUMENT, NO_ARGUMENT}
#define PATH(index) {NO_ARGUMENT, index}
#define AT(index) {index, (index) + 1}

static const struct {
    const char *name;
    CallEffect effect;
    PathArguments target, source;
    int flags;
    CallForm form;
} guarded[] = {
    {"unlink", CALL_REMOVES, PATH(0), NONE, NO_ARGUMENT},
    {"rmdir", CALL_REMOVES, PATH(0), NONE, NO_ARGUMENT},
    {"unlinkat", CALL_REMOVES, AT(0), NONE, NO_ARGUMENT},
    {"rename", CALL_RENAMES, PATH(1), PATH(0), NO_ARGUMENT},
    {"renameat", CALL_RENAMES, AT(2), AT(0), NO_ARGUMENT},
    {"renameat2", CALL_RENAMES, AT(2), AT(0), 4},
    {"open", CALL_OPENS, PATH(0), NONE, 1},
    {"openat", CALL_OPENS, AT(0), NONE, 2},
    {"openat2", CALL_OPENS, AT(0), NONE, 2, FORM_OPEN_HOW},
    {"creat", CALL_OPENS, PATH(0), NONE, NO_ARGUMENT, FORM_CREAT},
    {"truncate", CALL_TRUNCATES, PATH(0), NONE, NO_ARGUMENT},
    {"truncate64", CALL_TRUNCATES, PATH(0), NONE, NO_ARGUMENT},
    {"mkdir", CALL_MAKES_FOLDER, PATH(0), NONE, NO_ARGUMENT},
    {"mkdirat", CALL_MAKES_FOLDER, AT(0), NONE, NO_ARGUMENT},
    {"mknod", CALL_MAKES_NODE, PATH(0), NONE, 1},
    {"mknodat", CALL_MAKES_NODE, AT(0), NONE, 2},
    {"bind", CALL_MAKES_NODE, PATH(1), NONE, NO_ARGUMENT, FORM_BIND},
    {"symlink", CALL_MAKES_SYMLINK, PATH(1), NONE, NO_ARGUMENT},
    {"symlinkat", CALL_MAKES_SYMLINK, AT(1), NONE, NO_ARGUMENT},
    {"link", CALL_LINKS, PATH(1), PATH(0), NO_ARGUMENT},
    {"linkat", CALL_LINKS, AT(2), AT(0), 4},
};

/* libseccomp reports both of i386's ways to bind, and gives the number of neither for that name. */
static const GuardedCall i386_binds[] = {
    {SCMP_ARCH_X86, 361, CALL_MAKES_NODE, PATH(1), NONE, NO_ARGUMENT, FORM_BIND},
    {SCMP_ARCH_X86, 102, CALL_MAKES_NODE, PATH(1), NONE, NO_ARGUMENT, FORM_SOCKETCALL},
};

/* What any program needs to compute, and to use the descriptors that it has. */
static const char *const basic_calls[] = {
    "read",
    "readv",
    "pread64",
    "recvmsg",
    "write",
    "writev",
    "sendmsg",
    "lseek",
    "fstat",
    "close",
    "poll",
    "ppoll",
    "brk",
    "mmap",
    "munmap",
    "mremap",
    "mprotect",
    "madvise",
    "futex",
    "sched_yield",
    "sched_getaffinity",
    "rt_sigaction",
    "rt_sigprocmask",
    "rt_sigreturn",
    "sigaltstack",
    "restart_syscall",
    "clock_gettime",
    "gettimeofday",
    "clock_nanosleep",
    "getrandom",
    "getpid",
    "gettid",
    "sysinfo",
    "exit",
    "exit_group",
};

/* What the proxy needs on top of that: threads, a main loop, and TCP connections. */
static const char *const proxy_calls[] = {
    "set_robust_list", "rseq",       "eventfd2",   "epoll_create1", "epoll_ctl",
    "pipe2",           "splice",     "connect",    "shutdown",      "sendto",
    "recvfrom",        "getsockopt", "setsockopt", "getsockname",   "getpeername",
};

/*
 * What the C library and NSS modules need on top of both to look up a name: they read files, load libraries,
 * and talk to name servers and to services such as systemd-resolved.
 */
static const char *const resolver_calls[] = {
    "socket",     "socketpair",  "bind",         "sendmmsg",       "recvmmsg",        "stat",
    "lstat",      "newfstatat",  "statx",        "statfs",         "fstatfs",         "access",
    "faccessat",  "faccessat2",  "readlink",     "readlinkat",     "getdents64",      "getcwd",
    "dup",        "uname",       "getuid",       "geteuid",        "getgid",          "getegid",
    "getresuid",  "getresgid",   "capget",       "prctl",          "select",          "pselect6",
    "epoll_wait", "epoll_pwait", "epoll_pwait2", "timerfd_create", "timerfd_settime",
};

#ifdef INSTRUMENTED
/*
 * Sanitizers write their reports to files, and LeakSanitizer stops the threads with ptrace from a
 * child. A build with them allows that, and so is fit only for tests.
 */
static const char *const instrumentation_calls[] = {
    "open",       "openat",   "access",     "faccessat", "mkdir",      "mkdirat",   "stat",
    "newfstatat", "readlink", "readlinkat", "getdents",  "getdents64", "fcntl",     "pipe2",
    "clone",      "ptrace",   "wait4",      "prctl",     "getppid",    "prlimit64",
};
#endif

static void check(int result, const char *what)
{
    if (result < 0)
        g_error("%s: %s", what, g_strerror(-result));
}

#define add_rule(filter, action, name, ...)                                                                  \
    check(seccomp_rule_add(filter, action, seccomp_syscall_resolve_name(name), __VA_ARGS__), name)

static scmp_filter_ctx filter_new(void)
{
    scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ALLOW);
    check(seccomp_arch_add(filter, architectures[1]), "the 32-bit architecture");
    check(seccomp_attr_set(filter, SCMP_FLTATR_ACT_BADARCH, SCMP_ACT_KILL_PROCESS), "other architectures");
    /* A search tree: the kernel runs the filter for every call number when it is installed. */
    check(seccomp_attr_set(filter, SCMP_FLTATR_CTL_OPTIMIZE, 2), "optimisation");
    return filter;
}

static void write_bytes(const void *data, size_t size)
{
    if (write(STDOUT_FILENO, data, size) != (ssize_t)size)
        g_error("cannot write the filter: %s", g_strerror(errno));
}

/* Takes the filter. */
static void write_filter(scmp_filter_ctx filter)
{
    check(seccomp_export_bpf(filter, STDOUT_FILENO), "writing the filter");
    seccomp_release(filter);
}

static void refuse_setuid_modes(scmp_filter_ctx filter)
{
    for (gsize i = 0; i < G_N_ELEMENTS(mode_calls); i++) {
        const char *name = mode_calls[i].name;
        struct scmp_arg_cmp setuid = HAS_BITS(mode_calls[i].mode, S_ISUID);
        if (mode_calls[i].flags == NO_ARGUMENT) {
            add_rule(filter, SCMP_ACT_ERRNO(EPERM), name, 1, setuid);
        } else {
            add_rule(filter, SCMP_ACT_ERRNO(EPERM), name, 2, setuid,
                     HAS_BITS((unsigned)mode_calls[i].flags, O_CREAT));
            add_rule(filter, SCMP_ACT_ERRNO(EPERM), name, 2, setuid,
                     HAS_BITS((unsigned)mode_calls[i].flags, O_TMPFILE & ~O_DIRECTORY));
        }
    }
}

/* Everything but Unix, IP and netlink. AF_VSOCK above all: it reaches the host, and no namespace holds it. */
static void refuse_socket_families(scmp_filter_ctx filter)
{
    for (unsigned family = AF_INET + 1; family < AF_NETLINK; family++)
        if (family != AF_INET6)
            add_rule(filter, SCMP_ACT_ERRNO(EAFNOSUPPORT), "socket", 1, SCMP_A0(SCMP_CMP_EQ, family));
    add_rule(filter, SCMP_ACT_ERRNO(EAFNOSUPPORT), "socket", 1, SCMP_A0(SCMP_CMP_GT, AF_NETLINK));
}

static void write_command_filter(void)
{
    scmp_filter_ctx filter = filter_new();
    for (gsize i = 0; i < G_N_ELEMENTS(refused_calls); i++)
        add_rule(filter, SCMP_ACT_ERRNO(EPERM), refused_calls[i], 0);
    for (gsize i = 0; i < G_N_ELEMENTS(absent_calls); i++)
        add_rule(filter, SCMP_ACT_ERRNO(ENOSYS), absent_calls[i], 0);
    add_rule(filter, SCMP_ACT_ERRNO(EPERM), "clone", 1, HAS_BITS(0, CLONE_NEWUSER));
    /* Typing into a terminal. */
    add_rule(filter, SCMP_ACT_ERRNO(EPERM), "ioctl", 1, INT_IS(1, TIOCSTI));
    add_rule(filter, SCMP_ACT_ERRNO(EPERM), "ioctl", 1, INT_IS(1, TIOCLINUX));
    refuse_setuid_modes(filter);
    /* Or it would pass the listener that checks the mode. */
    add_rule(filter, SCMP_ACT_ERRNO(ENOSYS), "openat2", 1, SCMP_A4(SCMP_CMP_EQ, OWN_OPEN_MARK));
    refuse_socket_families(filter);

    /* libseccomp takes no rule for a call that it does not know on every architecture. */
    const struct sock_filter without_fchmodat2[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, NR_FCHMODAT2, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | ENOSYS),
    };
    write_bytes(without_fchmodat2, sizeof without_fchmodat2);
    write_filter(filter);
}

static void write_root_filter(void)
{
    static const char *const faked[] = {
        "chown",    "fchown",   "lchown",    "setuid",    "setgid",
        "setreuid", "setregid", "setresuid", "setresgid", "setgroups",
    };
    scmp_filter_ctx filter = filter_new();
    for (gsize i = 0; i < G_N_ELEMENTS(faked); i++) {
        g_autofree char *wide = g_strconcat(faked[i], "32", nullptr);
        add_rule(filter, SCMP_ACT_ERRNO(0), faked[i], 0);
        add_rule(filter, SCMP_ACT_ERRNO(0), wide, 0);
    }
    add_rule(filter, SCMP_ACT_ERRNO(0), "fchownat", 0);
    /* A setuid mode is still not set, but no longer fails a package. Of two filters' errors, the later one's
     * counts. */
    for (gsize i = 0; i < G_N_ELEMENTS(mode_calls); i++)
        if (strstr(mode_calls[i].name, "chmod"))
            add_rule(filter, SCMP_ACT_ERRNO(0), mode_calls[i].name, 1, HAS_BITS(mode_calls[i].mode, S_ISUID));
    write_filter(filter);
}

static void write_worker_filter(void)
{
    scmp_filter_ctx filter = filter_new();
    add_rule(filter, SCMP_ACT_ERRNO(EACCES), "socket", 0);
    write_filter(filter);
}

static void write_file_server_filter(void)
{
    scmp_filter_ctx filter = filter_new();
    add_rule(filter, SCMP_ACT_ERRNO(0), "setgroups", 0);
    write_filter(filter);
}

static void report_openat2(scmp_filter_ctx filter)
{
    add_rule(filter, SCMP_ACT_NOTIFY, "openat2", 1, SCMP_A4(SCMP_CMP_NE, OWN_OPEN_MARK));
}

static void write_open_how_filter(void)
{
    scmp_filter_ctx filter = filter_new();
    report_openat2(filter);
    write_filter(filter);
}

static void write_special_files_guard(void)
{
    static const unsigned types[] = {S_IFIFO, S_IFSOCK};
    scmp_filter_ctx filter = filter_new();
    add_rule(filter, SCMP_ACT_NOTIFY, "bind", 0);
    report_openat2(filter);
    for (gsize i = 0; i < G_N_ELEMENTS(types); i++) {
        add_rule(filter, SCMP_ACT_NOTIFY, "mknod", 1, SCMP_A1(SCMP_CMP_MASKED_EQ, S_IFMT, types[i]));
        add_rule(filter, SCMP_ACT_NOTIFY, "mknodat", 1, SCMP_A2(SCMP_CMP_MASKED_EQ, S_IFMT, types[i]));
    }
    write_filter(filter);
}

static void report_opens(scmp_filter_ctx filter, const char *name, unsigned flags, GuardLevel level)
{
    /* O_TRUNC needs no mode that writes. */
    static const unsigned writing[] = {O_WRONLY, O_RDWR, O_CREAT, O_TRUNC};
    for (gsize i = 0; i < G_N_ELEMENTS(writing); i++)
        add_rule(filter, SCMP_ACT_NOTIFY, name, 1, HAS_BITS(flags, writing[i]));
    if (level == GUARD_READS)
        add_rule(filter, SCMP_ACT_NOTIFY, name, 1, SCMP_CMP(flags, SCMP_CMP_MASKED_EQ, O_DIRECTORY, 0));
}

static void write_guard(GuardLevel level)
{
    scmp_filter_ctx filter = filter_new();
    for (gsize i = 0; i < G_N_ELEMENTS(guarded); i++) {
        if (guarded[i].effect == CALL_OPENS && guarded[i].form == FORM_PLAIN)
            report_opens(filter, guarded[i].name, (unsigned)guarded[i].flags, level);
        else
            add_rule(filter, SCMP_ACT_NOTIFY, guarded[i].name, 0);
    }
    write_filter(filter);
}

static void write_writes_guard(void)
{
    write_guard(GUARD_WRITES);
}

static void write_reads_guard(void)
{
    write_guard(GUARD_READS);
}

static void write_guarded_calls(void)
{
    for (gsize i = 0; i < G_N_ELEMENTS(guarded); i++) {
        for (gsize arch = 0; arch < G_N_ELEMENTS(architectures); arch++) {
            GuardedCall call = {
                .arch = architectures[arch],
                .number = seccomp_syscall_resolve_name_arch(architectures[arch], guarded[i].name),
                .effect = guarded[i].effect,
                .target = guarded[i].target,
                .source = guarded[i].source,
                .flags = guarded[i].flags,
                .form = guarded[i].form,
            };
            write_bytes(&call, sizeof call);
        }
    }
    write_bytes(i386_binds, sizeof i386_binds);
    write_bytes(&(GuardedCall){}, sizeof(GuardedCall));
}

static void allow_calls(scmp_filter_ctx filter, const char *const *names, gsize count)
{
    for (gsize i = 0; i < count; i++)
        add_rule(filter, SCMP_ACT_ALLOW, names[i], 0);
}

/* For berth's own helpers, which make only native calls. Whatever is not allowed fails with EPERM. */
static scmp_filter_ctx helper_filter_new(void)
{
    scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ERRNO(EPERM));
    check(seccomp_attr_set(filter, SCMP_FLTATR_ACT_BADARCH, SCMP_ACT_KILL_PROCESS), "other architectures");
    check(seccomp_attr_set(filter, SCMP_FLTATR_CTL_OPTIMIZE, 2), "optimisation");
#ifdef INSTRUMENTED
    allow_calls(filter, instrumentation_calls, G_N_ELEMENTS(instrumentation_calls));
#endif
    allow_calls(filter, basic_calls, G_N_ELEMENTS(basic_calls));
    /* fstat() of glibc 2.33 to 2.38. With a path it tells a file's size and mode, and nothing of its content.
     */
    add_rule(filter, SCMP_ACT_ALLOW, "newfstatat", 1, INT_IS(3, AT_EMPTY_PATH));
    /* Not F_SETOWN, with which the kernel sends signals to another process. */
    static const unsigned commands[] = {F_GETFD, F_SETFD, F_GETFL, F_SETFL, F_DUPFD_CLOEXEC, F_SETPIPE_SZ};
    for (gsize i = 0; i < G_N_ELEMENTS(commands); i++)
        add_rule(filter, SCMP_ACT_ALLOW, "fcntl", 1, INT_IS(1, commands[i]));
    return filter;
}

static void write_parser_filter(void)
{
    write_filter(helper_filter_new());
}

static void allow_threads_and_connections(scmp_filter_ctx filter)
{
    allow_calls(filter, proxy_calls, G_N_ELEMENTS(proxy_calls));
    add_rule(filter, SCMP_ACT_ERRNO(ENOSYS), "clone3", 0);
    add_rule(filter, SCMP_ACT_ALLOW, "clone", 1, HAS_BITS(0, CLONE_THREAD));
    add_rule(filter, SCMP_ACT_ALLOW, "ioctl", 1, INT_IS(1, FIONREAD));
    add_rule(filter, SCMP_ACT_ALLOW, "ioctl", 1, INT_IS(1, SIOCOUTQ));
}

static void write_proxy_filter(void)
{
    static const unsigned families[] = {AF_INET, AF_INET6};
    constexpr unsigned type_bits = ~(unsigned)(SOCK_CLOEXEC | SOCK_NONBLOCK);
    scmp_filter_ctx filter = helper_filter_new();
    allow_threads_and_connections(filter);
    /* Without a path, as socket_finish() does it. */
    add_rule(filter, SCMP_ACT_ALLOW, "bind", 1, INT_IS(2, sizeof(sa_family_t)));
    for (gsize i = 0; i < G_N_ELEMENTS(families); i++)
        add_rule(filter, SCMP_ACT_ALLOW, "socket", 3, INT_IS(0, families[i]),
                 SCMP_A1(SCMP_CMP_MASKED_EQ, type_bits, SOCK_STREAM), INT_IS(2, 0));
    write_filter(filter);
}

static void write_resolver_filter(void)
{
    constexpr unsigned writing = O_ACCMODE | O_CREAT | O_TRUNC;
    scmp_filter_ctx filter = helper_filter_new();
    allow_threads_and_connections(filter);
    allow_calls(filter, resolver_calls, G_N_ELEMENTS(resolver_calls));
    add_rule(filter, SCMP_ACT_ALLOW, "openat", 1, SCMP_A2(SCMP_CMP_MASKED_EQ, writing, O_RDONLY));
    add_rule(filter, SCMP_ACT_ALLOW, "ioctl", 1, INT_IS(1, SIOCGIFINDEX));
    write_filter(filter);
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*write)(void);
    } outputs[] = {
        {"command.bpf", write_command_filter},
        {"worker.bpf", write_worker_filter},
        {"open-how.bpf", write_open_how_filter},
        {"root.bpf", write_root_filter},
        {"file-server.bpf", write_file_server_filter},
        {"guard-special-files.bpf", write_special_files_guard},
        {"guard-writes.bpf", write_writes_guard},
        {"guard-reads.bpf", write_reads_guard},
        {"guarded-calls.bin", write_guarded_calls},
        {"parser.bpf", write_parser_filter},
        {"proxy.bpf", write_proxy_filter},
        {"resolver.bpf", write_resolver_filter},
    };
    for (gsize i = 0; argc == 2 && i < G_N_ELEMENTS(outputs); i++) {
        if (g_str_equal(argv[1], outputs[i].name)) {
            outputs[i].write();
            return EXIT_SUCCESS;
        }
    }
    g_printerr("usage: filter-rules OUTPUT, with a name from meson.build\n");
    return EXIT_FAILURE;
}
