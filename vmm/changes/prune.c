/*
 * Edits an overlay's upper folder. A crash can come between any two steps, so none of them makes the folder
 * say that something was deleted which was not.
 */
#include "changes/overlay.h"

#include "util/files.h"

#include <sys/xattr.h>

/* In the state folder. A tree goes there in one step, and is then taken apart. */
#define SCRATCH "scratch"

typedef struct {
    int state;
    GHashTable *changed; /* the paths of the changes that stay */
    GHashTable *needed;  /* those, their other hard links, and the folders above them */
} Prune;

static bool fail_to_edit(GError **error, const char *path)
{
    return fail_errno(error, "cannot edit the stored changes at '%s'", path);
}

static bool mark_opaque(int dir, const char *name)
{
    g_autofree char *path = path_through_fd(dir, name);
    return lsetxattr(path, OPAQUE_ATTRIBUTE, "y", 1, 0) == 0;
}

static bool drop(const Prune *prune, int upper, const char *name, const char *path, GError **error)
{
    if (renameat(upper, name, prune->state, SCRATCH) < 0)
        return fail_to_edit(error, path);
    /* Renaming onto another link of the same file does nothing, which is why the name must be free each time.
     */
    return remove_tree(prune->state, SCRATCH, error);
}

/* An empty opaque folder hides what the whiteout did, and its entries can come back one by one. */
static bool whiteout_to_folder(const Prune *prune, int upper, const char *name, const char *path,
                               GError **error)
{
    if (mkdirat(prune->state, SCRATCH, 0700) < 0 || !mark_opaque(prune->state, SCRATCH))
        return fail_to_edit(error, path);
    if (renameat2(prune->state, SCRATCH, upper, name, RENAME_EXCHANGE) < 0)
        return fail_to_edit(error, path);
    return remove_tree(prune->state, SCRATCH, error);
}

/*
 * Gives each deletion that stays a whiteout of its own, and passes the opaque mark on to the folders inside.
 * Then the folder can lose its mark, and show the host's other files.
 */
static bool spell_out_deletions(const Prune *prune, int upper, int host, const char *path, GError **error)
{
    bool opaque = overlay_is_opaque(upper);
    g_autoptr(GPtrArray) names = list_folder(host, error);
    if (!names)
        return false;
    FOR_EACH (const char, name, names) {
        g_autofree char *inner = path_join(path, name);
        bool needed = g_hash_table_contains(prune->needed, inner);
        Stamp stamp = {};
        if (needed && !stamp_read(upper, name, &stamp, error))
            return false;
        if (needed && !stamp.mode && mknodat(upper, name, S_IFCHR, 0) < 0)
            return fail_to_edit(error, inner);
        if (opaque && S_ISDIR(stamp.mode) && !mark_opaque(upper, name))
            return fail_to_edit(error, inner);
    }
    return true;
}

static bool prune_folder(const Prune *prune, int upper, int host, const char *path, GError **error);

static bool prune_needed_entry(const Prune *prune, int upper, int host, const char *name, const char *path,
                               GError **error)
{
    Stamp stamp;
    if (!stamp_read(upper, name, &stamp, error))
        return false;
    bool partly_restored = !S_ISDIR(stamp.mode) && !S_ISREG(stamp.mode) && !S_ISLNK(stamp.mode) &&
                           !g_hash_table_contains(prune->changed, path);
    if (!partly_restored && !S_ISDIR(stamp.mode))
        return true;
    if (partly_restored && !whiteout_to_folder(prune, upper, name, path, error))
        return false;
    auto_fd inner_upper = open_no_links(upper, name, O_RDONLY | O_DIRECTORY);
    if (inner_upper < 0)
        return fail_to_edit(error, path);
    auto_fd inner_host = host >= 0 ? open_no_links(host, name, O_PATH | O_DIRECTORY) : -1;
    return prune_folder(prune, inner_upper, inner_host, path, error);
}

static bool take_host_mode(int upper, int host, const char *path, GError **error)
{
    struct stat status;
    if (fstat(host, &status) < 0)
        return fail_to_edit(error, path);
    /* The top belongs to the caller inside, also where the host lets the caller in through a group. */
    mode_t mode = *path ? status.st_mode : (status.st_mode & ~S_ISGID) | S_IRWXU;
    return fchmod(upper, mode & ALLPERMS) == 0 || fail_to_edit(error, path);
}

static bool prune_folder(const Prune *prune, int upper, int host, const char *path, GError **error)
{
    if (!spell_out_deletions(prune, upper, host, path, error))
        return false;
    if (host >= 0 && fremovexattr(upper, OPAQUE_ATTRIBUTE) < 0 && errno != ENODATA)
        return fail_to_edit(error, path);
    g_autoptr(GPtrArray) names = list_folder(upper, error);
    if (!names)
        return false;
    FOR_EACH (const char, name, names) {
        g_autofree char *inner = path_join(path, name);
        bool done = g_hash_table_contains(prune->needed, inner)
                        ? prune_needed_entry(prune, upper, host, name, inner, error)
                        : drop(prune, upper, name, inner, error);
        if (!done)
            return false;
    }
    if (host < 0 || g_hash_table_contains(prune->changed, path))
        return true;
    return take_host_mode(upper, host, path, error);
}

/* First of all, or a file that is pruned would later look like one that the sandbox has deleted. */
static bool forget_copies(Baseline *baseline, GHashTable *needed, GError **error)
{
    FOR_EACH (Base, base, baseline->records->rows) {
        if (base->in_source && !g_hash_table_contains(needed, table_path(baseline->records, base))) {
            base->in_source = false;
            baseline->dirty = true;
        }
    }
    return baseline_save(baseline, error);
}

/* A file stays with its other links, or it would be applied as a copy. */
static bool add_other_links(const ChangeSet *set, const GPtrArray *linked, GHashTable *needed, GError **error)
{
    g_autoptr(GHashTable) inodes = g_hash_table_new(g_int64_hash, g_int64_equal);
    FOR_EACH (Change, change, set->changes)
        if (!change->selected && change->same_file_as)
            g_hash_table_add(inodes, &change->new.inode);
    FOR_EACH (const char, path, linked) {
        Stamp stamp;
        if (!stamp_read_path(set->source, path, &stamp, error))
            return false;
        if (g_hash_table_contains(inodes, &stamp.inode))
            add_with_parents(needed, path);
    }
    return true;
}

bool overlay_prune(ChangeSet *set, const GPtrArray *linked, GError **error)
{
    g_autoptr(GHashTable) changed = g_hash_table_new(g_str_hash, g_str_equal);
    g_autoptr(GHashTable) needed = path_set_new();
    add_with_parents(needed, "");
    FOR_EACH (const Change, change, set->changes) {
        if (change->selected)
            continue;
        g_hash_table_add(changed, change->path);
        add_with_parents(needed, change->path);
    }
    if (!add_other_links(set, linked, needed, error))
        return false;
    if (!forget_copies(set->baseline, needed, error))
        return false;
    if (!remove_tree(set->state, SCRATCH, error))
        return false;
    Prune prune = {set->state, changed, needed};
    return prune_folder(&prune, set->source, set->host, "", error);
}

bool overlay_plan_discard(ChangeSet *set, GError **error)
{
    /* A removed folder comes after its contents, so the selection moves up in one pass. */
    FOR_EACH (const Change, change, set->changes) {
        Change *parent = change->parent;
        if (!change->selected || !parent || parent->selected || !change_removes_folder(parent))
            continue;
        if (parent->new.mode)
            return fail(error, BERTH_ERROR_CONFLICT,
                        "%s/%s cannot come back while a new file has the name of its folder; discard %s/%s, "
                        "which drops that file",
                        set->folder, change->path, set->folder, parent->path);
        parent->selected = true;
    }
    return true;
}

/*
 * The mounted overlay takes a folder that a command made for one that only the sandbox has, and leaves no
 * whiteouts in it. Now that the host has it too, the mark keeps a file that is deleted there from showing
 * through again.
 */
static void mark_new_folder(const ChangeSet *set, const Change *change)
{
    auto_fd dir = open_no_links(set->source, change->path, O_RDONLY | O_DIRECTORY);
    /* Without the mark the scan still finds such a deletion, by the baseline's record of the file. */
    (void)fsetxattr(dir, OPAQUE_ATTRIBUTE, "y", 1, 0);
}

/* A file that has got a new link counts as applied too, so that a later scan notices if the two are split. */
static void note_linked(const ChangeSet *set, const Change *change)
{
    Base *other = table_find(set->baseline->records, change->same_file_as);
    if (!other)
        return;
    other->source_inode = change->new.inode;
    set->baseline->dirty = true;
}

void overlay_note_applied(const ChangeSet *set)
{
    FOR_EACH (const Change, change, set->changes) {
        if (!change->selected)
            continue;
        if (change_makes_folder(change) && !change->conflict && !change->parent)
            mark_new_folder(set, change);
        if (change->same_file_as)
            note_linked(set, change);
    }
}
