#include "guest-agent/confine.h"

#include "seccomp/filters.h"

#include <grp.h>
#include <linux/capability.h>
#include <linux/landlock.h>
#include <sched.h>

/* Newer than many kernels' headers. */
static constexpr guint64 ACCESS_RESOLVE_UNIX = 1ULL << 16;

/* dpkg writes to files that it has made read-only. It reaches only the user's own, which a chmod would open
 * too. */
static constexpr guint32 ROOT_CAPABILITIES = 1U << CAP_DAC_OVERRIDE;

/*
 * A guest checks modes before the host does, and sees every group but the user's own as this one. As its
 * member a command is left to the host, which knows the user's further groups and ACLs.
 */
static const gid_t unmapped_group = 65534;

static bool limit_bounding_set(guint32 kept)
{
    for (int capability = 0; prctl(PR_CAPBSET_READ, capability) >= 0; capability++)
        if (!(capability < 32 && kept & 1U << capability) && prctl(PR_CAPBSET_DROP, capability) < 0)
            return false;
    return errno == EINVAL;
}

/* Root in name only: the same user, in a namespace that has no other. */
static bool become_root(const Setup *setup)
{
    /* Only now, before there is any command, so that the maps can be written. */
    if (prctl(PR_SET_DUMPABLE, 1) < 0 || unshare(CLONE_NEWUSER) < 0)
        return false;
    if (!map_single_user(0, 0, setup->uid, setup->gid, nullptr))
        return false;
    return limit_bounding_set(ROOT_CAPABILITIES);
}

/* Only a guest's agent is another user than its commands. */
static bool become_user(const Setup *setup)
{
    if (getuid() == setup->uid && getgid() == setup->gid)
        return true;
    if (setgroups(1, &unmapped_group) < 0)
        return false;
    if (setresgid(setup->gid, setup->gid, setup->gid) < 0)
        return false;
    return setresuid(setup->uid, setup->uid, setup->uid) == 0;
}

static bool drop_privileges(const Setup *setup, bool as_root)
{
    guint32 kept = as_root ? ROOT_CAPABILITIES : 0;
    if (!limit_bounding_set(kept) || !become_user(setup))
        return false;
    if (as_root && setup->uid != 0 && !become_root(setup))
        return false;
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = {{.effective = kept, .permitted = kept}};
    if (syscall(SYS_capset, &header, sets) < 0)
        return false;
    return prctl(PR_SET_DUMPABLE, 0) == 0;
}

/*
 * Commands may then connect only to Unix sockets that their own scope made, not to the host's in a share.
 * Where Landlock is too old, switched off or filtered away, `berth doctor` says so.
 */
static bool restrict_unix_sockets(void)
{
    long version = syscall(SYS_landlock_create_ruleset, nullptr, 0, LANDLOCK_CREATE_RULESET_VERSION);
    if (version < LANDLOCK_ABI_WITH_SOCKETS)
        return true;
    /* Any ruleset forbids moving files between folders unless it grants that. */
    struct landlock_ruleset_attr handled = {.handled_access_fs =
                                                ACCESS_RESOLVE_UNIX | LANDLOCK_ACCESS_FS_REFER};
    auto_fd ruleset = (int)syscall(SYS_landlock_create_ruleset, &handled, sizeof handled, 0);
    if (ruleset < 0)
        return false;
    auto_fd root = open("/", O_PATH | O_CLOEXEC);
    struct landlock_path_beneath_attr moves = {.allowed_access = LANDLOCK_ACCESS_FS_REFER, .parent_fd = root};
    if (root < 0 || syscall(SYS_landlock_add_rule, ruleset, LANDLOCK_RULE_PATH_BENEATH, &moves, 0) < 0)
        return false;
    return syscall(SYS_landlock_restrict_self, ruleset, 0) == 0;
}

/*
 * In a user namespace, giving a file to another user fails with EINVAL. fakeroot and others go on only after
 * the EPERM that they get outside. The ids are not known at build time, so this filter is written out.
 */
static bool refuse_other_owners(const Setup *setup)
{
#ifdef SYS_chown
    const guint32 native = AUDIT_ARCH_X86_64, by_path = SYS_chown, of_link = SYS_lchown;
#else
    const guint32 native = AUDIT_ARCH_AARCH64, by_path = SYS_fchown, of_link = SYS_fchown;
#endif
    constexpr guint32 unchanged = G_MAXUINT32;
#define LOAD(member) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, member))
#define IF_EQUAL(value, skip, otherwise_skip) BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, value, skip, otherwise_skip)
    struct sock_filter steps[] = {
        LOAD(arch),
        IF_EQUAL(native, 0, 18),
        LOAD(nr),
        IF_EQUAL(by_path, 3, 0),
        IF_EQUAL(of_link, 2, 0),
        IF_EQUAL(SYS_fchown, 1, 0),
        IF_EQUAL(SYS_fchownat, 4, 13),
        /* Either way the group goes to X, and the user to A. */
        LOAD(args[2]),
        BPF_STMT(BPF_MISC | BPF_TAX, 0),
        LOAD(args[1]),
        BPF_STMT(BPF_JMP | BPF_JA, 3),
        LOAD(args[3]),
        BPF_STMT(BPF_MISC | BPF_TAX, 0),
        LOAD(args[2]),
        IF_EQUAL(setup->uid, 1, 0),
        IF_EQUAL(unchanged, 0, 3),
        BPF_STMT(BPF_MISC | BPF_TXA, 0),
        IF_EQUAL(setup->gid, 2, 0),
        IF_EQUAL(unchanged, 1, 0),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    return filter_install(&(struct sock_fprog){G_N_ELEMENTS(steps), steps}, 0) == 0;
}

bool confine(const Setup *setup, bool as_root, GError **error)
{
    if (!drop_privileges(setup, as_root))
        return fail_errno(error, "cannot drop privileges");
    if (filter_install(&command_filter, 0) < 0)
        return fail_errno(error, "cannot install the seccomp filter");
    if (as_root ? filter_install(&root_filter, 0) < 0 : !refuse_other_owners(setup))
        return fail_errno(error, "cannot install the seccomp filter");
    if (!restrict_unix_sockets())
        return fail_errno(error, "cannot restrict Unix sockets");
    return true;
}
