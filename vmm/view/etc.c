/* In an image's layer a command may have put anything under these names, so none is followed or opened as it
 * is. */
#include "view/helper.h"

#define MAX_KEPT_SIZE ((off_t)4 * 1024 * 1024)

static const char hosts[] = "127.0.0.1 localhost " SANDBOX_HOSTNAME "\n::1 localhost\n";
static const char resolver[] = "nameserver " SANDBOX_DNS_ADDRESS "\n";
static const char nsswitch[] = "passwd: files\ngroup: files\nhosts: files dns\n";

/* There is only one user, so apt cannot become another to download. */
static const char apt_settings[] = "APT::Sandbox::User \"root\";\n";

static bool write_file(int folder, const char *name, const char *text, GError **error)
{
    unlinkat(folder, name, 0);
    auto_fd fd = openat(folder, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644);
    return (fd >= 0 && write_all(fd, text, strlen(text))) ||
           fail_errno(error, "cannot write %s in /etc", name);
}

static char *read_file(int folder, const char *name)
{
    auto_fd fd = openat(folder, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    g_autofree char *path = path_through_fd(fd, "");
    struct stat status;
    char *text = nullptr;
    if (fd >= 0 && fstat(fd, &status) == 0 && S_ISREG(status.st_mode) && status.st_size <= MAX_KEPT_SIZE)
        g_file_get_contents(path, &text, nullptr, nullptr);
    return text;
}

/* An image keeps its own accounts, and gains `line` unless one of them has the id. `rest` is for a new file.
 */
static bool add_account(int etc, const char *name, guint id, const char *line, const char *rest,
                        GError **error)
{
    g_autofree char *present = read_file(etc, name);
    g_autofree char *pattern = present ? g_strdup_printf("^[^:]*:[^:]*:%u:", id) : nullptr;
    if (present && g_regex_match_simple(pattern, present, G_REGEX_MULTILINE | G_REGEX_RAW, 0))
        return true;
    g_autofree char *text =
        present
            ? g_strconcat(present, *present && !g_str_has_suffix(present, "\n") ? "\n" : "", line, nullptr)
            : g_strconcat(line, rest, nullptr);
    return write_file(etc, name, text, error);
}

static void append_git_value(GString *text, const char *key, const char *value)
{
    g_autoptr(GString) quoted = g_string_new(value);
    g_string_replace(quoted, "\\", "\\\\", 0);
    g_string_replace(quoted, "\"", "\\\"", 0);
    g_string_replace(quoted, "\n", "\\n", 0);
    if (value)
        g_string_append_printf(text, "\t%s = \"%s\"\n", key, quoted->str);
}

static bool add_git_identity(int etc, const Layout *layout, GError **error)
{
    if (!layout->git_name && !layout->git_email)
        return true;
    g_autofree char *present = read_file(etc, "gitconfig");
    g_autoptr(GString) text = g_string_new("\n[user]\n");
    append_git_value(text, "name", layout->git_name);
    append_git_value(text, "email", layout->git_email);
    return (present && strstr(present, text->str)) ||
           write_file(etc, "gitconfig", g_string_prepend(text, present ? present : "")->str, error);
}

static bool adapt_image(int etc, const Layout *layout, GError **error)
{
    auto_fd apt = open_no_links(etc, "apt/apt.conf.d", O_PATH | O_DIRECTORY);
    mkdirat(etc, "ssl", 0755);
    auto_fd ssl = open_no_links(etc, "ssl", O_PATH | O_DIRECTORY);
    g_autofree char *bundle = nullptr;
    return (apt < 0 || write_file(apt, "00berth", apt_settings, error)) &&
           (!layout->trust_store || (g_file_get_contents(layout->trust_store, &bundle, nullptr, error) &&
                                     write_file(ssl, strrchr(SANDBOX_TRUST_STORE, '/') + 1, bundle, error)));
}

bool etc_generate(int etc, const Skeleton *view, const Layout *layout, GError **error)
{
    g_autofree char *user =
        g_strdup_printf("%s:x:%u:%u::%s:/bin/sh\n", layout->user, view->uid, view->gid, layout->home);
    g_autofree char *group = g_strdup_printf("%s:x:%u:\n", layout->user, view->gid);
    g_autofree char *other_users = g_strconcat("nobody:x:65534:65534::/:/bin/false\n",
                                               view->uid ? "root:x:0:0::/:/bin/false\n" : "", nullptr);
    g_autofree char *other_groups =
        g_strconcat("nogroup:x:65534:\n", view->gid ? "root:x:0:\n" : "", nullptr);
    if (symlinkat("/proc/self/mounts", etc, "mtab") < 0 && errno != EEXIST)
        return fail_errno(error, "cannot make /etc/mtab");
    return add_account(etc, "passwd", view->uid, user, other_users, error) &&
           add_account(etc, "group", view->gid, group, other_groups, error) &&
           write_file(etc, "hosts", hosts, error) && write_file(etc, "resolv.conf", resolver, error) &&
           add_git_identity(etc, layout, error) &&
           (layout->image ? adapt_image(etc, layout, error)
                          : write_file(etc, "nsswitch.conf", nsswitch, error));
}
