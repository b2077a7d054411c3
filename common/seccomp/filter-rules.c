/* A build tool: prints the filters of filters.h as C, so that no start pays for compiling them. */
#include "seccomp/filters.h"

#include <errno.h>
#include <fcntl.h>
#include <glib.h>
#include <sched.h>
#include <seccomp.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>

/* The kernel ignores the upper half of an int argument, so a rule must ignore it too. */
#define INT_IS(index, value) SCMP_CMP(index, SCMP_CMP_MASKED_EQ, 0xffffffffU, value)
#define HAS_BITS(index, bits) SCMP_CMP(index, SCMP_CMP_MASKED_EQ, bits, bits)
/* Calls newer than some libseccomp releases. Since 5.1 a new call has one number on every architecture. */
#define NR_FCHMODAT2 452

#if defined(__x86_64__)
static const uint32_t architectures[] = {SCMP_ARCH_X86_64, SCMP_ARCH_X86};
#elif defined(__aarch64__)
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
    "openat2",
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
    int flags; /* of open(), which is reported only with O_CREAT, or of a rename */
} guarded[] = {
    {"unlink", CALL_REMOVES, PATH(0), NONE, NO_ARGUMENT},
    {"rmdir", CALL_REMOVES, PATH(0), NONE, NO_ARGUMENT},
    {"unlinkat", CALL_REMOVES, AT(0), NONE, NO_ARGUMENT},
    {"rename", CALL_RENAMES, PATH(1), PATH(0), NO_ARGUMENT},
    {"renameat", CALL_RENAMES, AT(2), AT(0), NO_ARGUMENT},
    {"renameat2", CALL_RENAMES, AT(2), AT(0), 4},
    {"open", CALL_CREATES, PATH(0), NONE, 1},
    {"openat", CALL_CREATES, AT(0), NONE, 2},
    {"openat2", CALL_OPENS, AT(0), NONE, NO_ARGUMENT},
    {"creat", CALL_CREATES, PATH(0), NONE, NO_ARGUMENT},
    {"mkdir", CALL_CREATES, PATH(0), NONE, NO_ARGUMENT},
    {"mkdirat", CALL_CREATES, AT(0), NONE, NO_ARGUMENT},
    {"mknod", CALL_CREATES, PATH(0), NONE, NO_ARGUMENT},
    {"mknodat", CALL_CREATES, AT(0), NONE, NO_ARGUMENT},
    {"symlink", CALL_CREATES, PATH(1), NONE, NO_ARGUMENT},
    {"symlinkat", CALL_CREATES, AT(1), NONE, NO_ARGUMENT},
    {"link", CALL_CREATES, PATH(1), NONE, NO_ARGUMENT},
    {"linkat", CALL_CREATES, AT(2), NONE, NO_ARGUMENT},
    {"bind", CALL_CREATES, PATH(1), NONE, NO_ARGUMENT},
};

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

static void print_program(const char *name, const struct sock_filter *head, gsize head_length,
                          scmp_filter_ctx filter)
{
    int fd = memfd_create(name, 0);
    check(seccomp_export_bpf(filter, fd), name);
    seccomp_release(filter);
    GArray *program = g_array_new(false, false, sizeof(struct sock_filter));
    g_array_append_vals(program, head, head_length);
    lseek(fd, 0, SEEK_SET);
    for (struct sock_filter step; read(fd, &step, sizeof step) == sizeof step;)
        g_array_append_val(program, step);
    close(fd);

    printf("static struct sock_filter %s_steps[] = {\n", name);
    for (guint i = 0; i < program->len; i++) {
        const struct sock_filter *step = &g_array_index(program, struct sock_filter, i);
        printf("    {%#x, %u, %u, %#x},\n", step->code, step->jt, step->jf, step->k);
    }
    printf("};\nconst struct sock_fprog %s = {%u, %s_steps};\n", name, program->len, name);
    g_array_unref(program);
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

static void print_command_filter(void)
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
    refuse_socket_families(filter);

    /* libseccomp takes no rule for a call that it does not know on every architecture. */
    const struct sock_filter without_fchmodat2[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, NR_FCHMODAT2, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | ENOSYS),
    };
    print_program("command_filter", without_fchmodat2, G_N_ELEMENTS(without_fchmodat2), filter);
}

static void print_root_filter(void)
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
    print_program("root_filter", nullptr, 0, filter);
}

static void print_worker_filter(void)
{
    scmp_filter_ctx filter = filter_new();
    add_rule(filter, SCMP_ACT_ERRNO(EACCES), "socket", 0);
    print_program("worker_filter", nullptr, 0, filter);
}

static void print_file_server_filter(void)
{
    scmp_filter_ctx filter = filter_new();
    add_rule(filter, SCMP_ACT_ERRNO(0), "setgroups", 0);
    print_program("file_server_filter", nullptr, 0, filter);
}

static void print_guard_filter(void)
{
    scmp_filter_ctx filter = filter_new();
    printf("const GuardedCall guarded_calls[] = {\n");
    for (gsize i = 0; i < G_N_ELEMENTS(guarded); i++) {
        const char *name = guarded[i].name;
        if (guarded[i].effect == CALL_CREATES && guarded[i].flags != NO_ARGUMENT)
            add_rule(filter, SCMP_ACT_NOTIFY, name, 1, HAS_BITS((unsigned)guarded[i].flags, O_CREAT));
        else
            add_rule(filter, SCMP_ACT_NOTIFY, name, 0);
        for (gsize arch = 0; arch < G_N_ELEMENTS(architectures); arch++)
            printf("    {%#x, %d, %d, {%d, %d}, {%d, %d}, %d, %d},\n", architectures[arch],
                   seccomp_syscall_resolve_name_arch(architectures[arch], name), guarded[i].effect,
                   guarded[i].target.dir, guarded[i].target.path, guarded[i].source.dir,
                   guarded[i].source.path, guarded[i].flags, g_str_equal(name, "bind"));
    }
    printf("    {0},\n};\n");
    print_program("guard_filter", nullptr, 0, filter);
}

int main(void)
{
    printf("#include \"seccomp/filters.h\"\n");
    print_command_filter();
    print_worker_filter();
    print_root_filter();
    print_file_server_filter();
    print_guard_filter();
    return 0;
}
