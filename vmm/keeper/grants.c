/*
 * A grant is masked like any share, and goes to a place in the view that only its scope mounts. A file that
 * does not exist yet is stood in for by one in the workspace's folder, until its command has succeeded.
 */
#include "keeper/keeper.h"

#include "util/files.h"

#define MAX_GRANTS 64

typedef struct {
    char *path;
    bool writable, is_new;
    int fd; /* of the path, or for a new file of its folder */
    char *staged;
} Pin;

struct Grants {
    Keeper *keeper;
    GPtrArray *pins; /* outer ones first */
    GPtrArray *slots;
};

static void pin_free(gpointer data)
{
    Pin *pin = data;
    if (pin->staged)
        unlink(pin->staged);
    close_fd(&pin->fd);
    g_free(pin->staged);
    g_free(pin->path);
    g_free(pin);
}
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Pin, pin_free)

void grants_free(Grants *grants)
{
    g_ptr_array_unref(grants->pins);
    g_ptr_array_unref(grants->slots);
    g_free(grants);
}

static bool open_pin(Pin *pin, const char *typed, GError **error)
{
    struct stat status;
    g_autofree char *parent = g_path_get_dirname(typed);
    pin->is_new = pin->writable && lstat(typed, &status) < 0 && errno == ENOENT;
    g_autofree char *real = path_resolve(pin->is_new ? parent : typed);
    if (!real || (pin->fd = open_no_links(AT_FDCWD, real, O_PATH)) < 0 || fstat(pin->fd, &status) < 0)
        return fail(error, BERTH_ERROR_NOT_FOUND, "cannot grant %s: %s; %s", typed, strerrordesc_np(errno),
                    pin->is_new ? "a new file needs a folder that exists" : "check the path");
    pin->path = pin->is_new ? path_join(real, strrchr(typed, '/') + 1) : g_steal_pointer(&real);
    return S_ISDIR(status.st_mode) || S_ISREG(status.st_mode) ||
           fail(error, BERTH_ERROR_INVALID,
                "%s is a socket, pipe or device; only folders and files can be granted", pin->path);
}

static Share *share_of(const Pin *pin, const Spec *spec)
{
    g_autofree char *inside = spec_path_inside(spec, pin->path);
    return share_new(pin->path, inside ? inside : pin->path, pin->writable ? SHARE_RW : SHARE_RO);
}

static bool check_pin(const Keeper *keeper, const Pin *pin, GError **error)
{
    g_autoptr(Share) share = share_of(pin, keeper->spec);
    FOR_EACH (const char, path, keeper->spec->protected)
        if (pin->writable && path_below(pin->path, path))
            return fail(error, BERTH_ERROR_INVALID, "%s is protected with --protect, which no grant lifts",
                        pin->path);
    return (keeper->store ||
            fail(error, BERTH_ERROR_INVALID, "only a lasting workspace takes grants; share the path")) &&
           shares_check(keeper, share, error);
}

static bool add_pin(Grants *grants, const char *typed, bool writable, GError **error)
{
    g_autoptr(Pin) pin = g_new(Pin, 1);
    *pin = (Pin){.writable = writable, .fd = -1};
    if (*typed != '/')
        return fail(error, BERTH_ERROR_PROTOCOL, "a grant is not an absolute path");
    if (!open_pin(pin, typed, error) || !check_pin(grants->keeper, pin, error))
        return false;
    FOR_EACH (Pin, other, grants->pins) {
        if (g_str_equal(other->path, pin->path)) {
            other->writable |= writable;
            return true;
        }
    }
    g_ptr_array_add(grants->pins, g_steal_pointer(&pin));
    return true;
}

static int by_path(gconstpointer one, gconstpointer other)
{
    return strcmp((*(Pin *const *)one)->path, (*(Pin *const *)other)->path);
}

Grants *grants_pin(Keeper *keeper, const Command *command, GError **error)
{
    g_autoptr(Grants) grants = g_new(Grants, 1);
    *grants = (Grants){keeper, g_ptr_array_new_with_free_func(pin_free), strings_new()};
    if (command->allow_read->len + command->allow_write->len > MAX_GRANTS) {
        g_set_error(error, BERTH_ERROR, BERTH_ERROR_INVALID,
                    "a command can have at most %d grants; grant a folder above them", MAX_GRANTS);
        return nullptr;
    }
    FOR_EACH (const char, path, command->allow_write)
        if (!add_pin(grants, path, true, error))
            return nullptr;
    FOR_EACH (const char, path, command->allow_read)
        if (!add_pin(grants, path, false, error))
            return nullptr;
    return g_steal_pointer(&grants);
}

GPtrArray *grants_list(const Grants *grants, bool writable)
{
    GPtrArray *paths = strings_new();
    FOR_EACH (const Pin, pin, grants->pins)
        if (pin->writable == writable)
            strings_add(paths, pin->path, nullptr);
    return paths;
}

/* Mounting such a grant could only take something away. */
static bool adds_nothing(const Grants *grants, const Pin *pin, const Spec *widened)
{
    const Share *share = spec_share_of(widened, pin->path);
    return share && (!pin->writable ||
                     (is_plainly_writable(share->mode) && !rules_cover(grants->keeper->rules, pin->path)));
}

/* So does a folder to read, from the writable shares that it would cover. */
static bool keep_covered_shares(Grants *grants, GError **error)
{
    g_autoptr(GPtrArray) readable = grants_list(grants, false);
    FOR_EACH (const Share, share, grants->keeper->spec->shares)
        FOR_EACH (const char, path, readable)
            if (is_plainly_writable(share->mode) && g_str_equal(share->source, share->target) &&
                path_below(share->source, path) && !spec_share_of(grants->keeper->spec, path) &&
                !add_pin(grants, share->source, true, error))
                return false;
    return true;
}

/* A time of 0 tells later that it was never written. */
static bool stage(const Keeper *keeper, Pin *pin, guint umask, GError **error)
{
    g_autofree char *folder = store_file(keeper->store, STORE_STAGED);
    g_autofree char *path = path_join(folder, "XXXXXX");
    auto_fd fd =
        g_mkdir_with_parents(folder, 0700) == 0 ? g_mkstemp_full(path, O_WRONLY | O_CLOEXEC, 0600) : -1;
    if (fd >= 0)
        pin->staged = g_steal_pointer(&path);
    return (fd >= 0 && fchmod(fd, 0666 & ~umask) == 0 && futimens(fd, (struct timespec[2]){0}) == 0) ||
           fail_errno(error, "cannot write to %s", folder);
}

/* The view mounts by path, so it is told where the pinned file is now, and which file that must be. */
static bool aim_layer(Layer *layer, const Pin *pin, GError **error)
{
    g_autofree char *link = path_through_fd(pin->fd, "");
    struct stat status;
    if ((pin->staged ? stat(pin->staged, &status) : fstat(pin->fd, &status)) < 0 || status.st_nlink == 0)
        return fail(error, BERTH_ERROR_CONFLICT,
                    "%s was removed or replaced after it was asked for; ask again", pin->path);
    g_free(layer->source);
    layer->source = pin->staged ? g_strdup(pin->staged) : g_file_read_link(link, error);
    layer->device = status.st_dev;
    layer->inode = status.st_ino;
    return layer->source != nullptr;
}

static bool attach_pin(Grants *grants, Pin *pin, Command *command, Spec *widened, GError **error)
{
    Keeper *keeper = grants->keeper;
    Share *share = share_of(pin, keeper->spec);
    g_ptr_array_add(widened->shares, share);
    g_autoptr(GPtrArray) rules = rules_new(widened);
    g_autoptr(Layer) layer = plan_layer(widened, rules, share, "");
    g_free(layer->path);
    layer->path = g_strdup_printf(EXPORT_GRANT_FORMAT, command->scope, command->scope_mounts->len);
    if ((pin->is_new && !stage(keeper, pin, command->umask, error)) || !aim_layer(layer, pin, error) ||
        !view_attach(sandbox_backend(keeper->sandbox)->view, layer, error))
        return false;
    strings_add(grants->slots, layer->path, nullptr);
    strings_add(command->scope_mounts, share->target, nullptr);

    return true;
}

bool grants_attach(Grants *grants, Command *command, Spec *widened, GError **error)
{
    if (!keep_covered_shares(grants, error))
        return false;
    g_ptr_array_sort(grants->pins, by_path);
    const char *covering = nullptr;
    FOR_EACH (Pin, pin, grants->pins) {
        g_autoptr(Share) share = share_of(pin, grants->keeper->spec);
        shares_audit(grants->keeper, "grant", share);
        bool covered = pin->writable && covering && path_below(pin->path, covering);
        if (!covered && adds_nothing(grants, pin, widened))
            continue;
        if (!check_pin(grants->keeper, pin, error) || !attach_pin(grants, pin, command, widened, error))
            return false;
        covering = pin->writable ? covering : pin->path;
    }
    return true;
}

void grants_withdraw(Grants *grants)
{
    FOR_EACH (const char, slot, grants->slots)
        view_detach(sandbox_backend(grants->keeper->sandbox)->view, slot, nullptr);
    g_ptr_array_set_size(grants->slots, 0);
}

bool grants_have_new_files(const Grants *grants)
{
    FOR_EACH (const Pin, pin, grants->pins)
        if (pin->staged)
            return true;
    return false;
}

bool grants_commit(Grants *grants, GError **error)
{
    bool all = true;
    FOR_EACH (const Pin, pin, grants->pins) {
        struct stat status;
        if (!pin->staged || stat(pin->staged, &status) < 0 || (status.st_mtime == 0 && status.st_size == 0))
            continue;
        auto_fd staged = chmod(pin->staged, 0600) == 0 ? open(pin->staged, O_RDONLY | O_CLOEXEC) : -1;
        /* Always a copy: a guest could go on writing to the staged file. */
        if (staged >= 0 &&
            copy_to_new_file(staged, pin->fd, strrchr(pin->path, '/') + 1, status.st_mode & ACCESSPERMS))
            continue;
        int cause = errno;
        g_autofree char *home = store_file(grants->keeper->store, STORE_HOME);
        g_autofree char *rescued = g_strdup_printf("%s/undelivered-%s", home, strrchr(pin->staged, '/') + 1);
        bool kept = rename(pin->staged, rescued) == 0;
        if (all)
            g_set_error(error, BERTH_ERROR, BERTH_ERROR_CONFLICT, "cannot create %s: %s%s%s", pin->path,
                        strerrordesc_np(cause), kept ? "; what the command wrote is in " : "",
                        kept ? rescued : "");
        all = false;
    }
    return all;
}

bool grants_share(Grants *grants, GError **error)
{
    FOR_EACH (const Pin, pin, grants->pins) {
        struct stat pinned, present;
        g_autoptr(Share) share = share_of(pin, grants->keeper->spec);
        if (fstat(pin->fd, &pinned) < 0 || lstat(pin->path, &present) < 0 || !is_same_file(&pinned, &present))
            return fail(error, BERTH_ERROR_NOT_FOUND, "%s is missing, or was replaced after it was asked for",
                        pin->path);
        if (!reshare(grants->keeper, share->target, share, false, error))
            return false;
    }
    return true;
}
