/* diff, apply and discard. */
#include "lib/private.h"

#include "changes/review.h"
#include "state/audit.h"
#include "util/places.h"

#include <signal.h>
#include <sys/mman.h>
#include <sys/wait.h>

#define MAX_LISTED_REFUSALS 50

gboolean berth_workspace_write_diff(BerthWorkspace *workspace, const char *const *paths,
                                    BerthDiffFormat format, int fd, GError **error)
{
    g_autoptr(Store) store = store_open(workspace->name, error);
    if (!store)
        return false;
    g_autoptr(GPtrArray) argv = strings_new();
    g_ptr_array_add(argv, helper_path("berth-diff"));
    g_ptr_array_add(argv, g_strdup_printf("%d", format));
    strings_add(argv, workspace->name, nullptr);
    for (; paths && *paths; paths++)
        strings_add(argv, *paths, nullptr);
    /* GLib closes the descriptor that it is given on exec, also when that is stdout itself. */
    auto_fd output = fcntl(fd, F_DUPFD_CLOEXEC, 3);
    auto_fd complaints = -1;
    if (output < 0)
        return fail_errno(error, "cannot write the diff");
    GPid pid;
    if (!g_spawn_async_with_pipes_and_fds(nullptr, (const char *const *)strings_get(argv), nullptr,
                                          G_SPAWN_DO_NOT_REAP_CHILD | G_SPAWN_CLOEXEC_PIPES, nullptr, nullptr,
                                          -1, output, -1, nullptr, nullptr, 0, &pid, nullptr, nullptr,
                                          &complaints, error))
        return false;
    char text[PATH_MAX] = "";
    int status = 0;
    bool complained = TEMP_FAILURE_RETRY(read(complaints, text, sizeof text - 1)) > 0;
    close_fd(&complaints);
    TEMP_FAILURE_RETRY(waitpid(pid, &status, 0));
    /* A reader that has seen enough is no failure. */
    if (!complained && (status == 0 || (WIFSIGNALED(status) && WTERMSIG(status) == SIGPIPE)))
        return true;
    return fail(error, BERTH_ERROR_FAILED, "%s", complained ? text : "berth-diff was killed");
}

GBytes *berth_workspace_diff(BerthWorkspace *workspace, const char *const *paths, BerthDiffFormat format,
                             GCancellable *cancellable, GError **error)
{
    auto_fd memory = memfd_create("diff", MFD_CLOEXEC);
    if (g_cancellable_set_error_if_cancelled(cancellable, error) ||
        !berth_workspace_write_diff(workspace, paths, format, memory, error))
        return nullptr;
    g_autoptr(GMappedFile) file = g_mapped_file_new_from_fd(memory, false, error);
    return file ? g_mapped_file_get_bytes(file) : nullptr;
}

static const char *const every_path[] = {nullptr};

static GPtrArray *select_changes(const Store *store, const Spec *spec, const char *const *paths,
                                 GError **error)
{
    const char *unmatched = nullptr;
    g_autoptr(GPtrArray) reviews = reviews_select(store, spec, paths, &unmatched, error);
    if (!unmatched)
        return g_steal_pointer(&reviews);
    g_set_error(error, BERTH_ERROR, BERTH_ERROR_NOT_FOUND,
                "there is no change at '%s'; 'berth diff --stat %s' lists them", unmatched, store->name);
    return nullptr;
}

static void audit_review(const Store *store, const Spec *spec, const char *event, const char *const *paths)
{
    g_autoptr(GPtrArray) list = strings_new();
    for (; *paths; paths++)
        strings_add(list, *paths, nullptr);
    g_autofree char *log = store_file(store, STORE_AUDIT_LOG);
    GString *line = audit_begin(event);
    audit_text(line, "workspace", store->name);
    audit_text(line, "backend", backend_names[spec->last_backend]);
    audit_list(line, "paths", list);
    audit_write(line, log, nullptr);
}

gboolean berth_workspace_apply(BerthWorkspace *workspace, const char *const *paths, gboolean force,
                               GCancellable *cancellable, GError **error)
{
    paths = paths ? paths : every_path;
    g_autoptr(Store) store = g_cancellable_set_error_if_cancelled(cancellable, error)
                                 ? nullptr
                                 : store_open(workspace->name, error);
    g_autoptr(Spec) spec = store ? store_read_spec(store, error) : nullptr;
    g_autoptr(GPtrArray) reviews = spec ? select_changes(store, spec, paths, error) : nullptr;
    g_autoptr(GPtrArray) refusals = strings_new();
    if (!reviews)
        return false;
    audit_review(store, spec, "apply", paths);
    FOR_EACH (Review, review, reviews)
        if (!review_apply(review, spec, force, refusals, error))
            return false;
    for (guint i = 0; i < MIN(refusals->len, MAX_LISTED_REFUSALS); i++)
        notify(workspace, BERTH_NOTICE_WARNING, "%s", (char *)refusals->pdata[i]);
    return refusals->len == 0 ||
           fail(error, BERTH_ERROR_CONFLICT,
                "%u of the changes stay unapplied, and any others are applied; see 'berth diff %s'",
                refusals->len, store->name);
}

/* Scanned again once nothing can write, and selected by the same paths. */
static bool discard_held(const Store *store, const Share *share, const char *const *paths, GError **error)
{
    g_autoptr(Review) review = review_open(store, share, error);
    if (!review || !review_scan(review, error))
        return false;
    review_select(review, paths, nullptr);
    return review_discard(review, error);
}

static gboolean is_selected(gconstpointer change, gconstpointer unused)
{
    return ((const Change *)change)->selected;
}

static GPtrArray *shares_to_discard_from(const Store *store, const Spec *spec, const char *const *paths,
                                         GError **error)
{
    g_autoptr(GPtrArray) reviews = select_changes(store, spec, paths, error);
    GPtrArray *shares = reviews ? g_ptr_array_new() : nullptr;
    for (guint i = 0; reviews && i < reviews->len; i++) {
        const Review *review = reviews->pdata[i];
        if (g_ptr_array_find_with_equal_func(review->changes, nullptr, is_selected, nullptr))
            g_ptr_array_add(shares, (gpointer)review->share);
    }
    return shares;
}

gboolean berth_workspace_discard(BerthWorkspace *workspace, const char *const *paths, gboolean force,
                                 GCancellable *cancellable, GError **error)
{
    paths = paths ? paths : every_path;
    g_autoptr(Store) store = g_cancellable_set_error_if_cancelled(cancellable, error)
                                 ? nullptr
                                 : store_open(workspace->name, error);
    g_autoptr(Spec) spec = store ? store_read_spec(store, error) : nullptr;
    g_autoptr(GPtrArray) shares = spec ? shares_to_discard_from(store, spec, paths, error) : nullptr;
    g_autoptr(Channel) channel =
        shares ? keeper_connect(workspace, OPEN_STOPPED, nullptr, nullptr, cancellable, error) : nullptr;
    if (!channel)
        return false;
    FOR_EACH (const Share, share, shares) {
        if (!keeper_call(workspace, channel, MSG_HOLD_REVIEW, g_variant_new("(^ayb)", share->target, force),
                         nullptr, error) ||
            !discard_held(store, share, paths, error) ||
            !keeper_call(workspace, channel, MSG_DONE, nullptr, nullptr, error))
            return false;
    }
    audit_review(store, spec, "discard", paths);
    return true;
}
