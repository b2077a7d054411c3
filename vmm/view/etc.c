#include "view/etc.h"

static constexpr off_t MAX_KEPT_SIZE = (off_t)4 * 1024 * 1024;

static const char hosts[] = "127.0.0.1 localhost " SANDBOX_HOSTNAME "\n::1 localhost\n";
/* Programs take it as a seed, or refuse to start without one. */
static const char machine_id[] = "be47be47be47be47be47be47be47be47\n";
static const char resolver[] = "nameserver " SANDBOX_DNS_ADDRESS "\n";
static const char nsswitch[] = "passwd: files\ngroup: files\nhosts: files dns\n";

/* There is only one user, so apt cannot become another to download. */
static const char apt_settings[] = "APT::Sandbox::User \"root\";\n";

static bool write_file(int folder, const char *name, const char *text, GError **error)
{
    if (unlinkat(folder, name, 0) < 0 && errno != ENOENT)
        return fail_errno(error, "cannot replace %s in /etc", name);
    auto_fd fd = openat(folder, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644);
    if (fd < 0 || !write_all(fd, text, strlen(text)))
        return fail_errno(error, "cannot write %s in /etc", name);
    return true;
}

/* `*text` is NULL where there is no regular file, and so nothing to keep. */
static bool read_file(int folder, const char *name, char **text, GError **error)
{
    *text = nullptr;
    auto_fd fd = openat(folder, name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    if (fd < 0 && errno == ENOENT)
        return true;
    struct stat status;
    if (fd < 0 || fstat(fd, &status) < 0)
        return fail_errno(error, "cannot read %s in /etc", name);
    if (!S_ISREG(status.st_mode))
        return true;
    if (status.st_size > MAX_KEPT_SIZE)
        return fail(error, BERTH_ERROR_TOO_LARGE,
                    "the image's /etc/%s is larger than 4 MiB; make the workspace anew, from an image with a "
                    "smaller one",
                    name);
    g_autofree char *path = path_through_fd(fd, "");
    return g_file_get_contents(path, text, nullptr, error);
}

/* An image keeps its own accounts, and gains `line` unless one of them has the id. `rest` is for a new file.
 */
static bool add_account(int etc, const char *name, guint id, const char *line, const char *rest,
                        GError **error)
{
    g_autofree char *present = nullptr;
    if (!read_file(etc, name, &present, error))
        return false;
    if (!present) {
        g_autofree char *text = g_strconcat(line, rest, nullptr);
        return write_file(etc, name, text, error);
    }
    g_autofree char *pattern = g_strdup_printf("^[^:]*:[^:]*:%u:", id);
    if (g_regex_match_simple(pattern, present, G_REGEX_MULTILINE | G_REGEX_RAW, 0))
        return true;
    bool ends_line = !*present || g_str_has_suffix(present, "\n");
    g_autofree char *text = g_strconcat(present, ends_line ? "" : "\n", line, nullptr);
    return write_file(etc, name, text, error);
}

static bool add_accounts(int etc, const Skeleton *view, const Layout *layout, GError **error)
{
    const char *shell = layout->shell ? layout->shell : "/bin/sh";
    g_autofree char *user =
        g_strdup_printf("%s:x:%u:%u::%s:%s\n", layout->user, view->uid, view->gid, layout->home, shell);
    g_autofree char *other_users = g_strconcat("nobody:x:65534:65534::/:/bin/false\n",
                                               view->uid ? "root:x:0:0::/:/bin/false\n" : "", nullptr);
    if (!add_account(etc, "passwd", view->uid, user, other_users, error))
        return false;
    g_autofree char *group = g_strdup_printf("%s:x:%u:\n", layout->user, view->gid);
    g_autofree char *other_groups =
        g_strconcat("nogroup:x:65534:\n", view->gid ? "root:x:0:\n" : "", nullptr);
    return add_account(etc, "group", view->gid, group, other_groups, error);
}

static bool add_file(int etc, const EtcFile *file, GError **error)
{
    g_autofree char *present = nullptr;
    if (file->is_addition && !read_file(etc, file->name, &present, error))
        return false;
    const char *own = file->text ? file->text : "";
    if (present && strstr(present, own))
        return true;
    g_autofree char *text = g_strconcat(present ? present : "", own, nullptr);
    return write_file(etc, file->name, text, error);
}

bool etc_add_files(int etc, const Layout *layout, GError **error)
{
    FOR_EACH (const EtcFile, file, layout->etc_files)
        if (!add_file(etc, file, error))
            return false;
    return true;
}

static bool add_apt_settings(int etc, GError **error)
{
    auto_fd apt = open_no_links(etc, "apt/apt.conf.d", O_PATH | O_DIRECTORY);
    if (apt >= 0)
        return write_file(apt, "00berth", apt_settings, error);
    return means_absent(errno) || fail_errno(error, "cannot open the image's /etc/apt/apt.conf.d");
}

static bool copy_trust_store(int etc, const char *trust_store, GError **error)
{
    if (mkdirat(etc, "ssl", 0755) < 0 && errno != EEXIST)
        return fail_errno(error, "cannot make the image's /etc/ssl");
    auto_fd ssl = open_no_links(etc, "ssl", O_PATH | O_DIRECTORY);
    if (ssl < 0)
        return fail_errno(error, "cannot open the image's /etc/ssl");
    g_autofree char *bundle = nullptr;
    if (!g_file_get_contents(trust_store, &bundle, nullptr, error))
        return false;
    return write_file(ssl, strrchr(SANDBOX_TRUST_STORE, '/') + 1, bundle, error);
}

bool etc_generate(int etc, const Skeleton *view, const Layout *layout, GError **error)
{
    if (symlinkat("/proc/self/mounts", etc, "mtab") < 0 && errno != EEXIST)
        return fail_errno(error, "cannot make /etc/mtab");
    if (!add_accounts(etc, view, layout, error))
        return false;
    if (!write_file(etc, "hosts", hosts, error))
        return false;
    if (!write_file(etc, "hostname", SANDBOX_HOSTNAME "\n", error))
        return false;
    if (!write_file(etc, "resolv.conf", resolver, error))
        return false;
    if (!etc_add_files(etc, layout, error))
        return false;
    if (!layout->image)
        return write_file(etc, "nsswitch.conf", nsswitch, error) &&
               write_file(etc, "machine-id", machine_id, error);
    if (!add_apt_settings(etc, error))
        return false;
    return !layout->trust_store || copy_trust_store(etc, layout->trust_store, error);
}
