#include "keeper/grants.h"

#include "keeper/share-change.h"
#include "keeper/share-rules.h"
#include "state/staged.h"
#include "view/plan.h"

static constexpr guint MAX_GRANTS = 64;

typedef struct {
    char *path;
    bool writable, is_new;
    int fd; /* of the path, or for a new file of its folder */
} Grant;

struct Grants {
    Shares *shares;
    const Store *store;
    const AuditLog *audit;
    GPtrArray *all;

    /* Of those that are attached. */
    GPtrArray *as_shares;
    GPtrArray *view_paths;
    GPtrArray *staged;
    bool command_succeeded;
};

static void grant_free(gpointer data)
{
    Grant *grant = data;
    close_fd(&grant->fd);
    g_free(grant->path);
    g_free(grant);
}
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Grant, grant_free)

void grants_free(Grants *grants)
{
    g_ptr_array_unref(grants->all);
    g_ptr_array_unref(grants->as_shares);
    g_ptr_array_unref(grants->view_paths);
    g_ptr_array_unref(grants->staged);
    g_free(grants);
}

static bool refuse_path(const Grant *grant, const char *typed, GError **error)
{
    return fail(error, BERTH_ERROR_NOT_FOUND, "cannot grant %s: %s; %s", typed, strerrordesc_np(errno),
                grant->is_new ? "a new file needs a folder that exists" : "check the path");
}

static bool open_grant(Grant *grant, const char *typed, GError **error)
{
    struct stat status;
    g_autofree char *parent = g_path_get_dirname(typed);
    if (grant->writable && lstat(typed, &status) < 0)
        grant->is_new = errno == ENOENT;
    g_autofree char *real = path_resolve(grant->is_new ? parent : typed);
    if (!real)
        return refuse_path(grant, typed, error);
    grant->fd = open_no_links(AT_FDCWD, real, O_PATH);
    if (grant->fd < 0 || fstat(grant->fd, &status) < 0)
        return refuse_path(grant, typed, error);
    grant->path = grant->is_new ? path_join(real, strrchr(typed, '/') + 1) : g_steal_pointer(&real);
    if (!S_ISDIR(status.st_mode) && !S_ISREG(status.st_mode))
        return fail(error, BERTH_ERROR_INVALID,
                    "%s is a socket, pipe or device; only folders and files can be granted", grant->path);
    return true;
}

static Share *share_of(const Grants *grants, const Grant *grant)
{
    g_autofree char *inside = spec_path_inside(shares_spec(grants->shares), grant->path);
    return share_new(grant->path, inside ? inside : grant->path, grant->writable ? SHARE_RW : SHARE_RO);
}

static bool check_grant(const Grants *grants, const Grant *grant, GError **error)
{
    const Spec *spec = shares_spec(grants->shares);
    FOR_EACH (const char, path, spec->protected)
        if (grant->writable && path_below(grant->path, path))
            return fail(error, BERTH_ERROR_INVALID, "%s is protected with --protect, which no grant lifts",
                        grant->path);
    if (!grants->store)
        return fail(error, BERTH_ERROR_INVALID, "only a lasting workspace takes grants; share the path");
    g_autoptr(Share) share = share_of(grants, grant);
    return share_check_now(share, spec, error);
}

static bool add_grant(Grants *grants, const char *typed, bool writable, GError **error)
{
    g_autoptr(Grant) grant = g_new(Grant, 1);
    *grant = (Grant){.writable = writable, .fd = -1};
    if (*typed != '/')
        return fail(error, BERTH_ERROR_PROTOCOL, "a grant is not an absolute path");
    if (!open_grant(grant, typed, error))
        return false;
    if (!check_grant(grants, grant, error))
        return false;
    FOR_EACH (Grant, other, grants->all) {
        if (g_str_equal(other->path, grant->path)) {
            other->writable |= writable;
            return true;
        }
    }
    g_ptr_array_add(grants->all, g_steal_pointer(&grant));
    return true;
}

static bool add_all(Grants *grants, const Command *command, GError **error)
{
    if (command->allow_read->len + command->allow_write->len > MAX_GRANTS)
        return fail(error, BERTH_ERROR_INVALID,
                    "a command can have at most %u grants; grant a folder above them", MAX_GRANTS);
    FOR_EACH (const char, path, command->allow_write)
        if (!add_grant(grants, path, true, error))
            return false;
    FOR_EACH (const char, path, command->allow_read)
        if (!add_grant(grants, path, false, error))
            return false;
    return true;
}

Grants *grants_new(Shares *shares, const Store *store, const AuditLog *audit, const Command *command,
                   GError **error)
{
    g_autoptr(Grants) grants = g_new(Grants, 1);
    *grants = (Grants){
        .shares = shares,
        .store = store,
        .audit = audit,
        .all = g_ptr_array_new_with_free_func(grant_free),
        .as_shares = g_ptr_array_new_with_free_func(record_free),
        .view_paths = strings_new(),
        .staged = g_ptr_array_new_with_free_func((GDestroyNotify)staged_file_free),
    };
    if (!add_all(grants, command, error))
        return nullptr;
    return g_steal_pointer(&grants);
}

GPtrArray *grants_list(const Grants *grants, bool writable)
{
    GPtrArray *paths = strings_new();
    FOR_EACH (const Grant, grant, grants->all)
        if (grant->writable == writable)
            strings_add(paths, grant->path, nullptr);
    return paths;
}

GPtrArray *grants_as_shares(const Grants *grants)
{
    GPtrArray *shares = g_ptr_array_new_with_free_func(record_free);
    FOR_EACH (const Grant, grant, grants->all)
        g_ptr_array_add(shares, share_of(grants, grant));
    return shares;
}

Spec *grants_widen(const Grants *grants, const Spec *spec)
{
    Spec *widened = record_copy(spec);
    FOR_EACH (const Share, share, grants->as_shares)
        g_ptr_array_add(widened->shares, record_copy(share));
    return widened;
}

/* Mounting such a grant could only take something away. */
static bool adds_nothing(const Grants *grants, const Grant *grant, const Spec *widened)
{
    const Share *share = spec_share_of(widened, grant->path);
    if (!share)
        return false;
    if (!grant->writable)
        return true;
    return is_plainly_writable(share->mode) && !rules_cover(shares_rules(grants->shares), grant->path);
}

/* A folder to read would cover the writable shares in it, so those are granted again on top. */
static bool keep_covered_shares(Grants *grants, GError **error)
{
    const Spec *spec = shares_spec(grants->shares);
    g_autoptr(GPtrArray) readable = grants_list(grants, false);
    FOR_EACH (const Share, share, spec->shares) {
        if (!is_plainly_writable(share->mode) || !g_str_equal(share->source, share->target))
            continue;
        FOR_EACH (const char, path, readable) {
            bool is_covered = path_below(share->source, path) && !spec_share_of(spec, path);
            if (is_covered && !add_grant(grants, share->source, true, error))
                return false;
        }
    }
    return true;
}

/* The view mounts by path, so it is told where the granted file is now, and which file that must be. */
static bool set_layer_source(Layer *layer, const Grant *grant, GError **error)
{
    struct stat status;
    if (fstat(grant->fd, &status) < 0 || status.st_nlink == 0)
        return fail(error, BERTH_ERROR_CONFLICT,
                    "%s was removed or replaced after it was asked for; ask again", grant->path);
    g_autofree char *link = path_through_fd(grant->fd, "");
    g_free(layer->source);
    layer->source = g_file_read_link(link, error);
    layer->device = status.st_dev;
    layer->inode = status.st_ino;
    return layer->source != nullptr;
}

static bool stage_layer_source(Grants *grants, Layer *layer, const Grant *grant, const Command *command,
                               GError **error)
{
    /* A file tool that fails promises to have changed nothing. */
    bool all_or_nothing = (command->flags & COMMAND_FILE_TOOL) != 0;
    StagedFile *file = staged_file_new(grants->store, grant->fd, strrchr(grant->path, '/') + 1,
                                       0666 & ~command->umask, all_or_nothing, error);
    if (!file)
        return false;
    g_ptr_array_add(grants->staged, file);
    g_free(layer->source);
    layer->source = g_strdup(staged_file_path(file));
    return true;
}

static bool add_layer(Grants *grants, const Grant *grant, Command *command, Spec *widened, GPtrArray *layers,
                      GError **error)
{
    Share *share = share_of(grants, grant);
    g_ptr_array_add(grants->as_shares, share);
    g_ptr_array_add(widened->shares, record_copy(share));
    g_autoptr(GPtrArray) rules = rules_new(widened);
    rules_add_defaults(rules, sentry_masks(shares_sentry(grants->shares)), false);
    Layer *layer = plan_layer(widened, rules, share, "");
    g_ptr_array_add(layers, layer);
    g_free(layer->path);
    layer->path = g_strdup_printf(EXPORT_GRANT_FORMAT, command->scope, command->scope_mounts->len);
    strings_add(grants->view_paths, layer->path, nullptr);
    strings_add(command->scope_mounts, share->target, nullptr);
    if (grant->is_new)
        return stage_layer_source(grants, layer, grant, command, error);
    return set_layer_source(layer, grant, error);
}

static int by_path(gconstpointer one, gconstpointer other)
{
    return strcmp((*(Grant *const *)one)->path, (*(Grant *const *)other)->path);
}

static bool plan_layers(Grants *grants, Command *command, GPtrArray *layers, GError **error)
{
    if (!keep_covered_shares(grants, error))
        return false;
    g_ptr_array_sort(grants->all, by_path); /* outer ones first */
    g_autoptr(Spec) widened = record_copy(shares_spec(grants->shares));
    const char *read_only_above = nullptr;
    FOR_EACH (const Grant, grant, grants->all) {
        g_autoptr(Share) share = share_of(grants, grant);
        audit_log_share(grants->audit, "grant", share, nullptr);
        bool is_covered = grant->writable && read_only_above && path_below(grant->path, read_only_above);
        if (!is_covered && adds_nothing(grants, grant, widened))
            continue;
        /* Again, because the policy may have changed while a person decided. */
        if (!check_grant(grants, grant, error))
            return false;
        if (!add_layer(grants, grant, command, widened, layers, error))
            return false;
        if (!grant->writable)
            read_only_above = grant->path;
    }
    return true;
}

static Mounter *mounter_of(const Grants *grants)
{
    return sandbox_mounter(shares_sandbox(grants->shares));
}

void grants_attach(Grants *grants, Command *command, Callback done)
{
    g_autoptr(GError) error = nullptr;
    g_autoptr(GPtrArray) layers = g_ptr_array_new_with_free_func(record_free);
    if (plan_layers(grants, command, layers, &error))
        mounter_attach(mounter_of(grants), layers, done);
    else
        callback_run(done, error);
}

void grants_withdraw(Grants *grants, Callback done)
{
    mounter_detach(mounter_of(grants), grants->view_paths, done);
}

/* A file that cannot be delivered stays in the list, and knows why. */
static bool deliver_all(gpointer data, GError **error)
{
    Grants *grants = data;
    for (guint i = grants->staged->len; i-- > 0;)
        if (staged_file_deliver(grants->staged->pdata[i], grants->command_succeeded))
            g_ptr_array_remove_index(grants->staged, i);
    return true;
}

void grants_deliver(Grants *grants, bool command_succeeded, Callback done)
{
    grants->command_succeeded = command_succeeded;
    if (grants->staged->len > 0)
        run_in_thread(deliver_all, grants, done);
    else
        callback_run(done, nullptr);
}

void grants_take_undelivered(Grants *grants, GPtrArray *files)
{
    while (grants->staged->len > 0)
        g_ptr_array_add(files, g_ptr_array_steal_index(grants->staged, 0));
}

typedef struct {
    Grants *grants;
    Definition *definition;
    Client *client;
    guint count; /* of those that are shared */
    Callback done;
} Sharing;

static void share_next_grant(const GError *error, gpointer data)
{
    Sharing *sharing = data;
    Grants *grants = sharing->grants;
    if (error || sharing->count == grants->all->len) {
        Callback done = sharing->done;
        grants_free(grants);
        client_unref(sharing->client);
        g_free(sharing);
        callback_run(done, error);
        return;
    }
    Callback next = {share_next_grant, sharing};
    const Grant *grant = grants->all->pdata[sharing->count++];
    struct stat approved;
    if (fstat(grant->fd, &approved) < 0) {
        callback_fail(next, BERTH_ERROR_NOT_FOUND, "cannot share %s: %s", grant->path,
                      strerrordesc_np(errno));
        return;
    }
    g_autoptr(Share) share = share_of(grants, grant);
    ShareRequest request = {sharing->client, share->target, share, .approved = &approved};
    share_change_start(sharing->definition, grants->shares, grants->audit, &request, next);
}

void grants_make_shares(Grants *grants, Definition *definition, Client *client, Callback done)
{
    Sharing *sharing = g_new(Sharing, 1);
    *sharing = (Sharing){grants, definition, client_ref(client), .done = done};
    share_next_grant(nullptr, sharing);
}
