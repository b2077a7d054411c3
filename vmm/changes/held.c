#include "changes/held.h"

#include "changes/held-settings.h"
#include "changes/overlay.h"

#include <sys/file.h>

#define HELD_PREFIX "held-"
#define SHARE_FILE "share"
/* Its ctime says when the upper folder was last edited. */
#define PRUNED_FILE "pruned"

static char *short_digest(const char *prefix, const char *text)
{
    g_autofree char *digest = g_compute_checksum_for_string(G_CHECKSUM_SHA256, text, -1);
    return g_strdup_printf("%s%.16s", prefix, digest);
}

Share *held_share_new(const Share *share)
{
    Share *held = share_new(share->source, share->target, SHARE_REVIEW);
    held->changes = short_digest(HELD_PREFIX, share->source);
    return held;
}

bool share_is_held(const Share *share)
{
    return share->changes && g_str_has_prefix(share->changes, HELD_PREFIX);
}

GPtrArray *held_shares(const Store *store)
{
    GPtrArray *shares = g_ptr_array_new_with_free_func(record_free);
    g_autofree char *folder = store_file(store, STORE_REVIEWS);
    g_autoptr(GPtrArray) names = names_in_folder(folder);
    FOR_EACH (const char, name, names) {
        g_autofree char *file = g_build_filename(folder, name, SHARE_FILE, nullptr);
        /* It is written before anything is held. */
        g_autoptr(Share) share = record_load(file, &share_type, nullptr);
        if (share && share->source && share->target)
            g_ptr_array_add(shares, held_share_new(share));
    }
    return shares;
}

int held_lock(const Store *store, const Share *held, GError **error)
{
    g_autofree char *folder = store_review_folder(store, held);
    g_autofree char *file = path_join(folder, SHARE_FILE);
    if (!store_check_in_place(store, error))
        return -1;
    auto_fd state = g_mkdir_with_parents(folder, 0700) < 0 ? -1 : open(folder, O_RDONLY | O_CLOEXEC);
    if (state < 0 || TEMP_FAILURE_RETRY(flock(state, LOCK_EX)) < 0) {
        set_errno_error(error, "cannot write to %s", folder);
        return -1;
    }
    GFileSetContentsFlags flags = G_FILE_SET_CONTENTS_CONSISTENT | G_FILE_SET_CONTENTS_DURABLE;
    if (access(file, F_OK) < 0 && !record_save(file, held, flags, error))
        return -1;
    return g_steal_fd(&state);
}

/* A later trigger can have a folder where an earlier one was a file, which it then replaces. */
static int enter_or_make(int dir, const char *name, int host, const char *path)
{
    int fd = open_no_links(dir, name, O_PATH | O_DIRECTORY);
    if (fd >= 0)
        return fd;
    if (errno != ENOENT && unlinkat(dir, name, 0) < 0)
        return -1;
    Stamp on_host = {};
    mode_t mode =
        stamp_read_path(host, path, &on_host, nullptr) && S_ISDIR(on_host.mode) ? on_host.mode : 0755;
    if (mkdirat(dir, name, 0700) < 0 || fchmodat(dir, name, (mode & ALLPERMS) | S_IRWXU, 0) < 0)
        return -1;
    return open_no_links(dir, name, O_PATH | O_DIRECTORY);
}

int held_make_folder(int state, int host, const char *path)
{
    auto_fd dir = enter_or_make(state, REVIEW_UPPER, host, "");
    for (const char *name = path; *name && dir >= 0; name += *name == '/') {
        const char *end = strchrnul(name, '/');
        g_autofree char *own_name = g_strndup(name, (gsize)(end - name));
        g_autofree char *so_far = g_strndup(path, (gsize)(end - path));
        int next = enter_or_make(dir, own_name, host, so_far);
        close_fd(&dir);
        dir = next;
        name = end;
    }
    return g_steal_fd(&dir);
}

void held_overlay_clear(HeldOverlay *overlay)
{
    g_clear_pointer(&overlay->upper, g_free);
    g_clear_pointer(&overlay->work, g_free);
}

bool held_prepare_overlay(const Store *store, const Share *share, const char *path, HeldOverlay *overlay,
                          GError **error)
{
    g_autoptr(Share) held = held_share_new(share);
    auto_fd state = held_lock(store, held, error);
    if (state < 0)
        return false;
    g_autofree char *folder = store_review_folder(store, held);
    g_autofree char *work = short_digest(REVIEW_WORK "-", path);
    auto_fd host = open_no_links(AT_FDCWD, share->source, O_PATH | O_DIRECTORY);
    auto_fd upper = held_make_folder(state, host, path);
    Stamp pruned;
    if (upper < 0 || (mkdirat(state, work, 0700) < 0 && errno != EEXIST))
        return fail_errno(error, "cannot write to %s", folder);
    if (!stamp_read(state, PRUNED_FILE, &pruned, error))
        return false;
    overlay->upper = g_build_filename(folder, REVIEW_UPPER, path, nullptr);
    overlay->work = path_join(folder, work);
    overlay->generation = (guint64)pruned.changed;
    return true;
}

bool held_has_folder(const Store *store, const Share *share, const char *path)
{
    g_autoptr(Share) held = held_share_new(share);
    g_autofree char *folder = store_review_folder(store, held);
    g_autofree char *upper = g_build_filename(folder, REVIEW_UPPER, path, nullptr);
    return g_file_test(upper, G_FILE_TEST_IS_DIR);
}

void held_drop_empty_folders(ChangeSet *set)
{
    /* Backwards, because what is in a new folder comes right after it. */
    for (guint i = set->changes->len; i-- > 0;) {
        const Change *change = set->changes->pdata[i];
        const Change *next = i + 1 < set->changes->len ? set->changes->pdata[i + 1] : nullptr;
        bool has_content = next && is_at_or_below(next->path, change->path);
        if (change_makes_folder(change) && !change->old.mode && !has_content)
            g_ptr_array_remove_index(set->changes, i);
    }
}

bool held_prune(ChangeSet *set, const GPtrArray *linked, GError **error)
{
    if (set->source < 0)
        return true;
    if (!held_settings_forget(set, error) || !overlay_prune(set, linked, error))
        return false;
    auto_fd mark = openat(set->state, PRUNED_FILE, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    if (mark < 0 || futimens(mark, nullptr) < 0)
        return fail_errno(error, "cannot write to berth's state folder");
    return true;
}
