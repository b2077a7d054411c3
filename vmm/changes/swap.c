/*
 * The second half of an apply: new files trade names with old ones. What a step has moved aside is checked
 * once more under its temporary name, where no program of the host's looks for it, so an edit cannot slip in
 * unnoticed.
 */
#include "changes/journal.h"

/* The two names of a step. */
typedef struct {
    int dir;
    const char *name;
    char *temporary, *third;
} Names;

static void names_clear(Names *names)
{
    close_fd(&names->dir);
    g_free(names->temporary);
    g_free(names->third);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Names, names_clear)

/* Sets errno. */
static bool names_open(Names *names, const Journal *journal, const Item *step)
{
    g_autofree char *path = item_temporary_path(journal, step);
    names->temporary = g_path_get_basename(path);
    names->third = g_strconcat(names->temporary, "-old", nullptr);
    names->dir = open_parent(journal->set->host, item_path(journal, step), &names->name);
    return names->dir >= 0;
}

static bool exists(int dir, const char *name)
{
    return faccessat(dir, name, F_OK, AT_SYMLINK_NOFOLLOW) == 0;
}

/* NFS and many FUSE file systems take no flags for a rename. */
static bool rename_to_free_name(int dir, const char *from, const char *to)
{
    if (renameat2(dir, from, dir, to, RENAME_NOREPLACE) == 0)
        return true;
    return errno == EINVAL && renameat(dir, from, dir, to) == 0;
}

/* Ends an exchange of three renames, of which the first has been made. */
static bool finish_exchange(const Names *names)
{
    if (!exists(names->dir, names->name) &&
        renameat(names->dir, names->temporary, names->dir, names->name) < 0)
        return false;
    return rename_to_free_name(names->dir, names->third, names->temporary);
}

static bool exchange(const Names *names)
{
    if (renameat2(names->dir, names->temporary, names->dir, names->name, RENAME_EXCHANGE) == 0)
        return true;
    if (errno != EINVAL || renameat(names->dir, names->name, names->dir, names->third) < 0)
        return false;
    return finish_exchange(names);
}

static bool set_mode(const Names *names, guint32 mode)
{
    auto_fd dir = open_no_links(names->dir, names->name, O_RDONLY | O_DIRECTORY);
    struct stat status;
    if (dir < 0 || fstat(dir, &status) < 0)
        return false;
    return fchmod(dir, (status.st_mode & S_ISGID) | (mode & ALLPERMS)) == 0;
}

/* Takes a step, or takes it back. */
static bool move(const Journal *journal, Item *step, bool forward, GError **error)
{
    g_auto(Names) names = {.dir = -1};
    if (!names_open(&names, journal, step))
        return item_fail(journal, step, error);
    guint32 coming = forward ? step->version.mode : step->old.mode;
    guint32 going = forward ? step->old.mode : step->version.mode;
    bool moved;
    if (item_only_sets_mode(step))
        moved = set_mode(&names, coming);
    else if (coming && going)
        moved = exchange(&names);
    else if (coming)
        moved = rename_to_free_name(names.dir, names.temporary, names.name);
    else
        moved = rename_to_free_name(names.dir, names.name, names.temporary);
    if (!moved)
        return item_fail(journal, step, error);
    step->done = forward;
    return true;
}

/* A folder's mtime shows whether a name has been added to it. */
static bool check_old_file(const Journal *journal, const Item *item, bool moved, GError **error)
{
    g_autofree char *path = moved ? item_temporary_path(journal, item) : g_strdup(item_path(journal, item));
    Stamp now;
    if (!stamp_read_path(journal->set->host, path, &now, error))
        return false;
    bool berth_changed_ctime =
        (moved && item == item_step(journal, item)) || item->old.links > 1 || now.links > 1;
    bool same = berth_changed_ctime ? stamp_same_but_ctime(&now, &item->old) : stamp_equal(&now, &item->old);
    if (same || (item_only_sets_mode(item) && now.mode == item->old.mode))
        return true;
    return fail(error, BERTH_ERROR_CONFLICT, "%s/%s has just changed on the host", journal->set->folder,
                item_path(journal, item));
}

bool journal_check_host(const Journal *journal, GError **error)
{
    FOR_EACH (const Item, item, journal->items->rows)
        if ((item->old.mode || item == item_step(journal, item)) &&
            !check_old_file(journal, item, false, error))
            return false;
    return true;
}

/* The contents of a removed folder come just before it. */
static bool check_moved_aside(const Journal *journal, guint32 step, GError **error)
{
    for (guint i = step + 1; i-- > 0;) {
        const Item *item = journal->items->rows->pdata[i];
        if (item->step != step || !item->old.mode || item_only_sets_mode(item))
            break;
        if (!check_old_file(journal, item, true, error))
            return false;
    }
    return true;
}

static bool take_step(const Journal *journal, Item *step, GError **error)
{
    if (!check_old_file(journal, step, false, error) || !move(journal, step, true, error))
        return false;
    g_autoptr(GError) conflict = nullptr;
    if (check_moved_aside(journal, step->step, &conflict))
        return true;
    if (move(journal, step, false, error))
        g_propagate_error(error, g_steal_pointer(&conflict));
    return false;
}

bool journal_swap(Journal *journal, bool go_on, GError **error)
{
    bool all = true;
    FOR_EACH (Item, item, journal->items->rows) {
        if (item != item_step(journal, item) || item->done)
            continue;
        if (!take_step(journal, item, all ? error : nullptr))
            all = false;
        if (!all && !go_on)
            break;
    }
    return all;
}

bool journal_swap_back(Journal *journal, GError **error)
{
    for (guint i = journal->items->rows->len; i-- > 0;) {
        Item *item = journal->items->rows->pdata[i];
        if (item->done && !move(journal, item, false, error))
            return false;
    }
    return true;
}

static bool find_if_done(const Journal *journal, Item *step, GError **error)
{
    g_auto(Names) names = {.dir = -1};
    /* The host has removed the folder since, and there is nothing left to finish. */
    if (!names_open(&names, journal, step))
        return errno == ENOENT || errno == ENOTDIR || errno == ELOOP || item_fail(journal, step, error);
    if (exists(names.dir, names.third) && !finish_exchange(&names))
        return item_fail(journal, step, error);
    Stamp in_place, aside;
    if (!stamp_read(names.dir, names.name, &in_place, error) ||
        !stamp_read(names.dir, names.temporary, &aside, error))
        return false;
    if (item_only_sets_mode(step))
        step->done = in_place.mode == step->version.mode;
    else if (!step->version.mode)
        step->done = aside.mode || !in_place.mode;
    else
        step->done = (in_place.mode && in_place.inode == step->staged.inode) ||
                     (aside.mode && step->old.mode && aside.inode == step->old.inode) ||
                     (!aside.mode && in_place.mode && in_place.inode != step->old.inode);
    return true;
}

bool journal_find_done(Journal *journal, GError **error)
{
    FOR_EACH (Item, item, journal->items->rows)
        if (item == item_step(journal, item) && !find_if_done(journal, item, error))
            return false;
    return true;
}
