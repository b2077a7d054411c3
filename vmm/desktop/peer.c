/*
 * A client can mount any of the user's folders, so a sandbox that was shared the socket's folder must not
 * become one. Every command in a sandbox runs under a seccomp filter and in another user namespace. A peer is
 * let in only when one of the two is seen not to hold, so whatever cannot be read refuses it.
 */
#include "desktop/peer.h"

[[nodiscard]] static bool read_is_filtered(const char *proc, pid_t pid, bool *filtered, GError **error)
{
    g_autofree char *path = g_strdup_printf("%s/%d/status", proc, pid);
    g_autofree char *status = nullptr;
    if (!g_file_get_contents(path, &status, nullptr, error))
        return false;
    /* The kernel escapes line ends in the process's name, so no peer can forge this line. */
    *filtered = !strstr(status, "\nSeccomp:\t0\n");
    return true;
}

[[nodiscard]] static bool check_user_namespace(const char *proc, pid_t pid, GError **error)
{
    g_autofree char *own_path = g_strdup_printf("%s/self/ns/user", proc);
    g_autofree char *peer_path = g_strdup_printf("%s/%d/ns/user", proc, pid);
    struct stat own, other;
    if (stat(own_path, &own) < 0)
        return fail_errno(error, "cannot look at %s", own_path);
    if (stat(peer_path, &other) < 0)
        return fail_errno(error, "cannot look at %s", peer_path);
    if (!is_same_file(&own, &other))
        return fail(error, BERTH_ERROR_DENIED, "process %d is in a sandbox", pid);
    return true;
}

bool peer_check(const char *proc, const struct ucred *peer, GError **error)
{
    if (peer->uid != geteuid())
        return fail(error, BERTH_ERROR_DENIED, "the peer belongs to user %u", peer->uid);
    if (peer->pid == 0)
        return fail(error, BERTH_ERROR_DENIED,
                    "the peer is outside this PID namespace, so it may be in a sandbox; run 'berth serve' in "
                    "the app's PID namespace");
    bool filtered;
    if (!read_is_filtered(proc, peer->pid, &filtered, error))
        return false;
    if (!filtered)
        return true;
    return check_user_namespace(proc, peer->pid, error);
}
