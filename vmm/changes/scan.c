/*
 * Finds the changes in an overlay's upper folder by comparing three things for each path: what the sandbox
 * has, what the host has, and the baseline. The host's folder is listed only where the sandbox may have
 * deleted something.
 */
#include "changes/overlay.h"

#include <sys/xattr.h>

static constexpr guint MAX_DEPTH = 256;

typedef struct {
    ChangeSet *set;
    GHashTable *with_applied; /* folders in which berth has written files that the sandbox had copies of */
    GPtrArray *equal_links; /* of Change: files that are equal on both sides, but perhaps linked otherwise */
    GPtrArray *maybe_deleted; /* new files that the host may have had, and deleted */
} Scan;

/* A folder on both sides. Either descriptor may be -1. */
typedef struct {
    int upper, host;
    const char *path;
    guint depth;
    bool opaque;   /* the sandbox sees none of the host's entries */
    bool removed;  /* the sandbox has no such folder, so all that the host has in it must go */
    bool doubtful; /* the baseline may lack names that the host had here */
} Level;

/* One name in a level. */
typedef struct {
    const char *name, *path;
    Stamp old, new;
    Base base;
    bool whiteout;
} Entry;

static bool scan_level(Scan *scan, const Level *level, GError **error);

bool overlay_is_opaque(int dir)
{
    char value = 0;
    return fgetxattr(dir, OPAQUE_ATTRIBUTE, &value, 1) == 1 && value == 'y';
}

/* The mark stays when the file is renamed or linked, so it shows only that some file of the host's was its
 * origin. */
static bool was_copied_up(const Level *level, const char *name)
{
    g_autofree char *path = path_through_fd(level->upper, name);
    return lgetxattr(path, "user.overlay.origin", nullptr, 0) >= 0;
}

static bool is_equal(const Level *level, const Entry *entry)
{
    if (entry->old.mode != entry->new.mode)
        return false;
    if (!entry->new.mode || S_ISDIR(entry->new.mode))
        return true;
    return entry->old.size == entry->new.size &&
           content_equal(level->host, level->upper, entry->name, &entry->new);
}

/* What cannot be read has changed. */
static bool sandbox_changed(const Level *level, const Entry *entry)
{
    const Base *base = &entry->base;
    if (level->removed)
        return true;
    if (base->agreed) {
        Version version;
        if (base->version.mode != entry->new.mode)
            return true;
        if (!version_read(level->upper, entry->name, &entry->new, &version, nullptr))
            return true;
        return !version_equal(&version, &base->version);
    }
    /* A name that the host has put below an opaque folder was never the sandbox's to delete. */
    if (!entry->new.mode)
        return base->host.mode || entry->whiteout;
    /* overlayfs copies up every folder on the way to a change. */
    return !S_ISDIR(entry->new.mode) || base->doubtful || base->host.mode != entry->new.mode;
}

static Change *change_of(const Entry *entry)
{
    Change *change = change_new(entry->path, &entry->old, &entry->new);
    change->base = entry->base;
    return change;
}

static Change *add_change(Scan *scan, const Entry *entry)
{
    Change *change = change_of(entry);
    /* Doubt about a folder is doubt about its entries, and each of those is judged by itself. */
    if (change_removes_folder(change))
        change->base.doubtful = false;
    change->conflict = baseline_host_changed(scan->set->baseline, &change->base, &change->old);
    g_ptr_array_add(scan->set->changes, change);
    return change;
}

static bool is_news(const Baseline *baseline, const Entry *entry)
{
    const Base *base = &entry->base;
    /* A folder stays doubtful, because that is about the names which it had. */
    if (S_ISDIR(entry->new.mode) && base->doubtful && !base->agreed)
        return false;
    if (baseline_host_changed(baseline, base, &entry->old))
        return true;
    return base->agreed ? base->version.mode != entry->new.mode : !S_ISDIR(entry->new.mode);
}

/*
 * A command has copied the file up without changing it, or the host has made the same change, perhaps with
 * `git apply`. Later changes on either side start from there.
 */
static void note_equal(Scan *scan, const Level *level, const Entry *entry)
{
    Baseline *baseline = scan->set->baseline;
    Version version;
    if (is_news(baseline, entry) && version_read(level->upper, entry->name, &entry->new, &version, nullptr))
        baseline_agree(baseline, entry->path, &entry->old, entry->base.source_inode, &version);
    if (S_ISREG(entry->new.mode) && (entry->new.links > 1 || entry->old.links > 1))
        g_ptr_array_add(scan->equal_links, change_of(entry));
}

/* A name that has vanished, or become something else, is left for the next scan. */
static bool open_folder(int dir, const char *name, const Stamp *stamp, int flags, int *fd)
{
    if (!S_ISDIR(stamp->mode))
        return true;
    *fd = open_no_links(dir, name, flags | O_DIRECTORY);
    return *fd >= 0 || errno == ENOENT;
}

static bool descend(Scan *scan, const Level *level, const Entry *entry, GError **error)
{
    auto_fd upper = -1;
    auto_fd host = -1;
    if (!open_folder(level->upper, entry->name, &entry->new, O_RDONLY, &upper) ||
        !open_folder(level->host, entry->name, &entry->old, O_PATH, &host))
        return fail_errno(error, "cannot read %s/%s", scan->set->folder, entry->path);
    if (level->depth > MAX_DEPTH)
        return fail(error, BERTH_ERROR_INVALID,
                    "%s has changes more than %u folders deep; remove them with 'berth exec'",
                    scan->set->folder, MAX_DEPTH);
    Level inner = {
        .upper = upper,
        .host = host,
        .path = entry->path,
        .depth = level->depth + 1,
        .opaque = level->opaque || upper < 0 || overlay_is_opaque(upper),
        .removed = !S_ISDIR(entry->new.mode),
        .doubtful = entry->base.doubtful,
    };
    return scan_level(scan, &inner, error);
}

/* If the host has removed a folder that the sandbox left as it was, only changes inside it bring it back. */
static bool scan_untouched_folder(Scan *scan, const Level *level, const Entry *entry, GError **error)
{
    guint before = scan->set->changes->len;
    if (!descend(scan, level, entry, error))
        return false;
    if (!S_ISDIR(entry->old.mode) && scan->set->changes->len > before)
        add_change(scan, entry);
    return true;
}

static bool compare(Scan *scan, const Level *level, Entry *entry, GError **error)
{
    if (is_equal(level, entry)) {
        note_equal(scan, level, entry);
        return !S_ISDIR(entry->new.mode) || descend(scan, level, entry, error);
    }
    if (!sandbox_changed(level, entry))
        return !S_ISDIR(entry->new.mode) || scan_untouched_folder(scan, level, entry, error);

    bool unknown = level->doubtful && !entry->base.host.mode && !entry->base.agreed && !entry->old.mode;
    bool maybe_deleted = unknown && was_copied_up(level, entry->name);
    entry->base.doubtful |= maybe_deleted;
    Change *change = add_change(scan, entry);
    if (maybe_deleted && S_ISREG(entry->new.mode))
        g_ptr_array_add(scan->maybe_deleted, change);
    if (S_ISDIR(entry->new.mode) || S_ISDIR(entry->old.mode))
        return descend(scan, level, entry, error);
    return true;
}

static bool is_applicable(guint32 mode)
{
    return S_ISDIR(mode) || S_ISREG(mode) || S_ISLNK(mode);
}

static bool scan_name(Scan *scan, const Level *level, const char *name, GError **error)
{
    g_autofree char *path = g_strconcat(level->path, *level->path ? "/" : "", name, nullptr);
    Entry entry = {.name = name, .path = path};
    if (strlen(path) >= PATH_MAX / 8 * 7)
        return fail(error, BERTH_ERROR_INVALID,
                    "%s has a change whose path is too long, at %.100s...; "
                    "remove it with 'berth exec'",
                    scan->set->folder, path);
    if (!stamp_read(level->upper, name, &entry.new, error) ||
        !stamp_read(level->host, name, &entry.old, error))
        return false;
    if (!baseline_get(scan->set->baseline, path, &entry.base, error))
        return false;
    /*
     * The host's file shows through, unless the sandbox had it before the host did: then overlayfs knows of
     * nothing to hide, and deletes it without a whiteout.
     */
    if (!entry.new.mode && !level->opaque && !entry.base.in_source)
        return true;
    /* Pipes and sockets are of no use outside. One that hides a file of the host's is a whiteout in effect.
     */
    if (entry.new.mode && !is_applicable(entry.new.mode)) {
        if (!level->removed && (entry.new.mode & S_IFMT) == (entry.old.mode & S_IFMT))
            return true;
        entry.whiteout = true;
        entry.new = (Stamp){};
    }
    return compare(scan, level, &entry, error);
}

static bool scan_level(Scan *scan, const Level *level, GError **error)
{
    bool list_host = level->opaque || g_hash_table_contains(scan->with_applied, level->path);
    g_autoptr(GPtrArray) names = list_folder(level->upper, error);
    g_autoptr(GPtrArray) host_names = names ? list_folder(list_host ? level->host : -1, error) : nullptr;
    if (!host_names) {
        g_prefix_error(error, "%s/%s: ", scan->set->folder, level->path);
        return false;
    }
    g_ptr_array_extend_and_steal(names, g_steal_pointer(&host_names));
    strings_sort(names);
    const char *previous = "";
    FOR_EACH (const char, name, names) {
        if (!g_str_equal(name, previous) && !scan_name(scan, level, name, error))
            return false;
        previous = name;
    }
    return true;
}

static GHashTable *by_inode_new(void)
{
    return g_hash_table_new(g_int64_hash, g_int64_equal);
}

/* A copy that has the size and time of a file that the sandbox deleted is that file, renamed. */
static void clear_renames(const Scan *scan)
{
    g_autoptr(GHashTable) deleted = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, nullptr);
    FOR_EACH (const Change, change, scan->set->changes)
        if (scan->maybe_deleted->len > 0 && !change->new.mode)
            g_hash_table_add(deleted, g_strdup_printf("%ld %ld", change->old.size, change->old.modified));
    FOR_EACH (Change, change, scan->maybe_deleted) {
        g_autofree char *key = g_strdup_printf("%ld %ld", change->new.size, change->new.modified);
        if (g_hash_table_contains(deleted, key))
            change->conflict = change->base.doubtful = false;
    }
}

/* Whether the sandbox still has the very file that was applied, and so the links that the host was given. */
static bool is_linked_as_applied(const Change *equal)
{
    return equal->base.source_inode == equal->new.inode;
}

/* Finds the equal files whose hard links differ, and for each change a file of the host's to link it to. */
static void compare_links(Scan *scan, GPtrArray *linked)
{
    g_autoptr(GHashTable) anchors = by_inode_new();
    FOR_EACH (Change, equal, scan->equal_links)
        if (is_linked_as_applied(equal))
            g_hash_table_insert(anchors, &equal->new.inode, equal);
    FOR_EACH (Change, equal, scan->equal_links) {
        const Change *anchor = g_hash_table_lookup(anchors, &equal->new.inode);
        /* The host's own links do not count: overlayfs splits them without being asked. */
        bool split = equal->base.source_inode && equal->old.links > 1;
        bool differs = anchor ? anchor->old.inode != equal->old.inode : split;
        if (differs && !is_linked_as_applied(equal)) {
            Entry entry = {.path = equal->path, .old = equal->old, .new = equal->new, .base = equal->base};
            add_change(scan, &entry);
            continue;
        }
        if (!anchor)
            g_hash_table_insert(anchors, &equal->new.inode, equal);
        if (equal->new.links > 1)
            strings_add(linked, equal->path, nullptr);
    }
    FOR_EACH (Change, change, scan->set->changes) {
        const Change *anchor = g_hash_table_lookup(anchors, &change->new.inode);
        change->same_file_as = anchor ? g_strdup(anchor->path) : nullptr;
    }
}

static GHashTable *folders_with_applied(const Baseline *baseline)
{
    GHashTable *folders = path_set_new();
    FOR_EACH (const Base, base, baseline->records->rows) {
        const char *path = table_path(baseline->records, base);
        const char *slash = strrchr(path, '/');
        if (base->in_source && *path)
            g_hash_table_add(folders, g_strndup(path, slash ? (gsize)(slash - path) : 0));
    }
    return folders;
}

bool overlay_scan(ChangeSet *set, GPtrArray *linked, GError **error)
{
    g_autoptr(GHashTable) with_applied = folders_with_applied(set->baseline);
    g_autoptr(GPtrArray) equal_links = g_ptr_array_new_with_free_func((GDestroyNotify)change_free);
    g_autoptr(GPtrArray) maybe_deleted = g_ptr_array_new();
    Scan scan = {set, with_applied, equal_links, maybe_deleted};
    /* The folder itself is the name "" in a level above it. */
    Level above = {.upper = set->source, .host = set->host, .path = ""};
    if (!scan_name(&scan, &above, "", error))
        return false;
    clear_renames(&scan);
    compare_links(&scan, linked);
    change_set_order(set);
    return true;
}
