#include "changes/set-aside.h"

#include "changes/held-settings.h"
#include "changes/held.h"
#include "git/config-file.h"
#include "git/config-text.h"
#include "util/files.h"

/* Within what a scan of changes accepts. */
static constexpr gsize MAX_STORED_PATH = 3000;
static constexpr guint MAX_STORED_DEPTH = 200;

struct SetAside {
    const Trigger *trigger;
    const char *path; /* relative to the share */
    const char *name;
    int top, dir;
    mode_t barred_mode; /* of the folder, if that had to be made writable; or 0 */

    char *new_name;      /* of the file, or NULL */
    GPtrArray *settings; /* that were cut out, each in git's syntax */
};

void set_aside_free(SetAside *aside)
{
    g_autofree char *folder = path_through_fd(aside->dir, "");
    if (aside->barred_mode && chmod(folder, aside->barred_mode & ALLPERMS) < 0)
        g_debug("cannot restore the mode above %s: %s", aside->trigger->path, strerrordesc_np(errno));
    close_fd(&aside->dir);
    close_fd(&aside->top);
    g_ptr_array_unref(aside->settings);
    g_free(aside->new_name);
    g_free(aside);
}

/* A command can take the user's own right to write away. If it cannot be given back, the rename says so. */
static void make_writable(SetAside *aside)
{
    struct stat status;
    g_autofree char *folder = path_through_fd(aside->dir, "");
    bool is_barred = fstat(aside->dir, &status) == 0 && !(status.st_mode & S_IWUSR);
    if (is_barred && chmod(folder, (status.st_mode & ALLPERMS) | S_IRWXU) == 0)
        aside->barred_mode = status.st_mode;
}

static char *harmless_name(const SetAside *aside)
{
    return g_strdup_printf("%.200s.%08x" SET_ASIDE_SUFFIX, aside->name, g_random_int());
}

static bool rename_file(SetAside *aside, GError **error)
{
    g_autofree char *name = harmless_name(aside);
    struct stat status;
    if (renameat(aside->dir, aside->name, aside->dir, name) < 0)
        return errno == ENOENT || fail_errno(error, "cannot hold %s", aside->trigger->path);
    /* Another workspace on the same folder does not take it from here, as its name is harmless. */
    if (fstatat(aside->dir, name, &status, AT_SYMLINK_NOFOLLOW) < 0)
        return true;
    if (S_ISFIFO(status.st_mode) || S_ISSOCK(status.st_mode))
        (void)unlinkat(aside->dir, name, 0); /* it has no content, and does nothing if it stays */
    else
        aside->new_name = g_steal_pointer(&name);
    return true;
}

/* Settings. */

static void append_setting_id(GString *text, const char *id)
{
    const char *newline = strchr(id, '\n');
    g_autofree char *key = g_strndup(id, strcspn(id, "\n"));
    const char *value = newline ? newline + 1 : nullptr;
    if (*key)
        git_config_append(text, key, value);
    else
        g_string_append_printf(text, "%s\n", value);
}

/* The text without the trigger's settings. Where one had replaced the user's own, that comes back. */
static GString *cut_settings(SetAside *aside, const char *text, gsize size)
{
    g_autoptr(GPtrArray) settings = git_config_parse(text, size);
    g_autoptr(GHashTable) kept_keys = g_hash_table_new(g_str_hash, g_str_equal);
    GString *rest = g_string_new(nullptr);
    gsize from = 0;
    FOR_EACH (const GitSetting, setting, settings) {
        g_autofree char *id = setting_id(setting->key, setting->value);
        if (!strings_contain(aside->trigger->settings, id)) {
            g_hash_table_add(kept_keys, setting->key);
            continue;
        }
        g_string_append_len(rest, text + from, (gssize)(setting->start - from));
        from = setting->end;
        GString *cut = g_string_new(nullptr);
        append_setting_id(cut, id);
        g_ptr_array_add(aside->settings, g_string_free(cut, false));
    }
    g_string_append_len(rest, text + from, (gssize)(size - from));
    FOR_EACH (const char, id, aside->trigger->replaced) {
        g_autofree char *key = g_strndup(id, strcspn(id, "\n"));
        if (g_hash_table_contains(kept_keys, key))
            continue;
        g_string_append_c(rest, '\n');
        append_setting_id(rest, id);
    }
    return rest;
}

static bool write_new_file(const SetAside *aside, const char *name, const GString *text, mode_t mode)
{
    auto_fd fd = openat(aside->dir, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    return fd >= 0 && write_all(fd, text->str, text->len) && fchmod(fd, mode & ACCESSPERMS) == 0;
}

/* If the rest cannot be written, as on a full disk, the whole file goes. */
static bool strip_file(SetAside *aside, GError **error)
{
    Stamp stamp;
    if (!stamp_read(aside->dir, aside->name, &stamp, error))
        return false;
    g_autoptr(GBytes) content =
        S_ISREG(stamp.mode) ? content_read(aside->dir, aside->name, &stamp, nullptr) : nullptr;
    if (!content)
        return rename_file(aside, error);
    g_autoptr(GString) rest =
        cut_settings(aside, g_bytes_get_data(content, nullptr), g_bytes_get_size(content));
    g_autofree char *scratch = harmless_name(aside);
    if (aside->settings->len == 0)
        return true;
    if (write_new_file(aside, scratch, rest, stamp.mode) &&
        renameat(aside->dir, scratch, aside->dir, aside->name) == 0)
        return true;
    (void)unlinkat(aside->dir, scratch, 0); /* there may be none */
    g_ptr_array_set_size(aside->settings, 0);
    return rename_file(aside, error);
}

SetAside *set_aside(const Trigger *trigger, GError **error)
{
    g_autoptr(SetAside) aside = g_new(SetAside, 1);
    *aside = (SetAside){trigger, path_below(trigger->path, trigger->share->source), .dir = -1,
                        .settings = strings_new()};
    aside->top = open_no_links(AT_FDCWD, trigger->share->source, O_PATH | O_DIRECTORY);
    if (aside->top >= 0)
        aside->dir = open_parent(aside->top, aside->path, &aside->name);
    if (aside->dir < 0) {
        if (errno == ENOENT || errno == ENOTDIR || errno == ELOOP || errno == EACCES)
            return g_steal_pointer(&aside);
        set_errno_error(error, "cannot hold %s", trigger->path);
        return nullptr;
    }
    make_writable(aside);
    bool is_harmless = trigger->settings->len > 0 ? strip_file(aside, error) : rename_file(aside, error);
    return is_harmless ? g_steal_pointer(&aside) : nullptr;
}

bool set_aside_is_empty(const SetAside *aside)
{
    return !aside->new_name && aside->settings->len == 0;
}

/* Storing. */

static bool copy_file(const SetAside *aside, int to_dir, const char *to)
{
    auto_fd handle = openat(aside->dir, aside->new_name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    struct stat status;
    if (handle < 0 || fstat(handle, &status) < 0)
        return false;
    if (S_ISLNK(status.st_mode)) {
        char target[PATH_MAX] = "";
        return readlinkat(handle, "", target, sizeof target - 1) > 0 && symlinkat(target, to_dir, to) == 0;
    }
    g_autofree char *path = path_through_fd(handle, "");
    errno = EINVAL;
    if (!S_ISREG(status.st_mode) || (!(status.st_mode & S_IRUSR) && chmod(path, S_IRUSR) < 0))
        return false;
    auto_fd from = open(path, O_RDONLY | O_CLOEXEC);
    return from >= 0 && copy_to_new_file(from, to_dir, to, status.st_mode & ACCESSPERMS);
}

static bool is_storable(const char *path)
{
    guint depth = 0;
    for (const char *slash = path; (slash = strchr(slash + 1, '/'));)
        depth++;
    return depth < MAX_STORED_DEPTH && strlen(path) < MAX_STORED_PATH;
}

/* It takes the place of what was held from that path before, as it would have on the host. */
static bool store_file_aside(const SetAside *aside, int state, Stamp *stored, GError **error)
{
    g_autofree char *parent = g_strndup(aside->path, (gsize)MAX(aside->name - aside->path - 1, 0));
    auto_fd folder = held_make_folder(state, aside->top, parent);
    if (folder < 0)
        return fail_errno(error, "cannot write to berth's state folder");
    if (!remove_tree(folder, aside->name, error))
        return false;
    bool is_moved = renameat(aside->dir, aside->new_name, folder, aside->name) == 0;
    if (!is_moved && errno == EXDEV && copy_file(aside, folder, aside->name))
        is_moved = unlinkat(aside->dir, aside->new_name, 0) == 0;
    if (!is_moved)
        return fail_errno(error, "cannot move it to berth's state folder");
    return stamp_read(folder, aside->name, stored, error);
}

bool set_aside_store(SetAside *aside, const Store *store, Stamp *stored, GError **error)
{
    if (!is_storable(aside->path))
        return fail(error, BERTH_ERROR_TOO_LARGE, "its path is too long to be stored");
    g_autoptr(Share) held = held_share_new(aside->trigger->share);
    auto_fd state = held_lock(store, held, error);
    if (state < 0)
        return false;
    if (aside->new_name)
        return store_file_aside(aside, state, stored, error);
    return held_settings_add(state, aside->path, aside->settings, error);
}

char *set_aside_leave(SetAside *aside)
{
    g_autofree char *folder = g_path_get_dirname(aside->trigger->path);
    if (aside->new_name)
        return g_strdup_printf("now %s/%s", folder, aside->new_name);
    g_autofree char *name = harmless_name(aside);
    g_autofree char *joined = g_strjoinv("", strings_get(aside->settings));
    g_autoptr(GString) text = g_string_new(joined);
    if (write_new_file(aside, name, text, 0600))
        return g_strdup_printf("now in %s/%s", folder, name);
    return g_strdup_printf("only here, as %.2000s", joined);
}
