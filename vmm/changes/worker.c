/* The worker's process: takes one request, opens the review shares, selects the changes that it means, and
 * answers. */
#include "changes/worker.h"

#include "changes/held.h"
#include "changes/overlay.h"
#include "changes/shown.h"
#include "state/audit.h"

#include <sched.h>
#include <signal.h>
#include <sys/prctl.h>

void worker_warn(const Worker *worker, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    g_autofree char *text = g_strdup_vprintf(format, args);
    va_end(args);
    g_autofree char *safe = printable(text);
    /* A caller that has gone needs no warning. */
    (void)channel_send(worker->channel, MSG_NOTICE, g_variant_new("(us)", BERTH_NOTICE_WARNING, safe),
                       nullptr, 0, nullptr);
}

void worker_audit(const Worker *worker, const char *event)
{
    g_autofree char *log = store_file(worker->store, STORE_AUDIT_LOG);
    g_autoptr(GError) error = nullptr;
    GString *line = audit_begin(event);
    audit_text(line, "workspace", worker->store->name);
    audit_text(line, "backend", backend_names[worker->spec->last_backend]);
    audit_list(line, "paths", worker->request->paths);
    if (!audit_write(line, log, &error))
        worker_warn(worker, "%s", error->message);
}

/* Root has the right already, and over more files than it would keep in a namespace. */
static bool gain_access_to_own_files(GError **error)
{
    uid_t uid = geteuid();
    gid_t gid = getegid();
    /* Where no sandbox can run any more, stored changes can still be applied, as far as their modes allow. */
    if (uid == 0 || unshare(CLONE_NEWUSER) < 0)
        return true;
    if (map_single_user(uid, gid, uid, gid, error))
        return true;
    g_prefix_error(error, "the host refuses user namespaces (see 'berth doctor'): ");
    return false;
}

static bool open_reviews(Worker *worker, GError **error)
{
    const ReviewRequest *request = worker->request;
    /* Held files are locked last, as they are when an apply has to hold some. */
    if (request->shares->len == 0)
        g_ptr_array_extend_and_steal(worker->spec->shares, held_shares(worker->store));
    const GPtrArray *shares = request->shares->len > 0 ? request->shares : worker->spec->shares;
    FOR_EACH (const Share, share, shares) {
        if (share->mode != SHARE_REVIEW)
            continue;
        ReviewShare *review = review_share_open(worker->store, share, error);
        if (!review)
            return false;
        g_ptr_array_add(worker->reviews, review);
        if (review->recovery)
            worker_warn(worker, "%s", review->recovery);
        FOR_EACH (const char, warning, review->warnings)
            worker_warn(worker, "%s", warning);
        const ReviewShare *first = worker->reviews->pdata[0];
        worker->has_several_folders |= !g_str_equal(first->share->target, share->target);
    }
    if (worker->reviews->len == 0)
        return fail(error, BERTH_ERROR_NOT_FOUND,
                    "workspace '%s' has no review share, and no held files; mount one as SRC:review",
                    worker->store->name);
    return true;
}

/* A diff of a file without changes is empty, as in git. So is one of a change that is gone since it was last
 * shown. */
static bool is_known(const ReviewShare *review, const char *path)
{
    Stamp on_host, inside;
    if (stamp_read_path(review->set.host, path, &on_host, nullptr) && on_host.mode)
        return true;
    if (stamp_read_path(review->set.source, path, &inside, nullptr) && inside.mode)
        return true;
    g_autoptr(Shown) shown = shown_load(review->set.state, nullptr);
    return shown && shown_has(shown, path);
}

static bool select_path(const Worker *worker, const char *typed, GError **error)
{
    ReviewAction action = worker->request->action;
    bool found = false;
    FOR_EACH (ReviewShare, review, worker->reviews) {
        g_autofree char *path = review_share_resolve(review->share, typed);
        if (!path)
            continue;
        strings_add(review->paths, path, nullptr);
        found |= change_set_select(&review->set, path);
        /* A repeated apply has nothing left to do for the paths that it has just finished. */
        found |= action == REVIEW_APPLY && review->recovery;
        found = found || (action == REVIEW_DIFF && is_known(review, path));
    }
    /* The paths of a discard were checked against all shares when it was planned. */
    if (found || action == REVIEW_DISCARD)
        return true;
    return fail(error, BERTH_ERROR_NOT_FOUND,
                "there is no %s at '%s'; 'berth diff --stat %s' lists the changes",
                action == REVIEW_DIFF ? "file" : "change", typed, worker->store->name);
}

static bool select_changes(const Worker *worker, GError **error)
{
    FOR_EACH (const char, typed, worker->request->paths)
        if (!select_path(worker, typed, error))
            return false;
    FOR_EACH (ReviewShare, review, worker->reviews) {
        if (worker->request->paths->len > 0)
            break;
        strings_add(review->paths, "", nullptr);
        (void)change_set_select(&review->set, ""); /* no changes are no error */
    }
    return true;
}

static bool check_no_changes(const Worker *worker, GError **error)
{
    const char *name = worker->store->name;
    FOR_EACH (const ReviewShare, review, worker->reviews)
        if (review->set.changes->len > 0)
            return fail(error, BERTH_ERROR_CONFLICT,
                        "%s has %s; see them with 'berth diff %s', then 'berth apply %s%s' or "
                        "'berth discard %s'",
                        review->share->target,
                        share_is_held(review->share) ? "held files" : "unapplied changes", name, name,
                        share_is_held(review->share) ? " PATH..." : "", name);
    return true;
}

static bool forget_shown(const ReviewShare *review, GError **error)
{
    g_autoptr(Shown) shown = shown_load(review->set.state, error);
    if (!shown)
        return false;
    shown_note_discard(shown, &review->set, review->paths);
    return shown_save(shown, error);
}

static bool plan_discard(const Worker *worker, GPtrArray *shares, GError **error)
{
    FOR_EACH (ReviewShare, review, worker->reviews) {
        if (!overlay_plan_discard(&review->set, error))
            return false;
        if (change_set_has_selection(&review->set))
            g_ptr_array_add(shares, record_copy(review->share));
    }
    return true;
}

static bool discard(const Worker *worker, GError **error)
{
    FOR_EACH (ReviewShare, review, worker->reviews) {
        bool (*prune)(ChangeSet *, const GPtrArray *, GError **) =
            share_is_held(review->share) ? held_prune : overlay_prune;
        if (!overlay_plan_discard(&review->set, error) || !prune(&review->set, review->linked, error))
            return false;
        if (!forget_shown(review, error))
            return false;
    }
    worker_audit(worker, "discard");
    return true;
}

static bool serve(Worker *worker, ReviewRequest *answer, GError **error)
{
    ReviewAction action = worker->request->action;
    /* Before the scan, so that the snapshot doubts whatever the host changes from here on. */
    gint64 moment = stamp_now();
    worker->store = store_open(worker->request->workspace, error);
    if (!worker->store)
        return false;
    worker->spec = store_read_spec(worker->store, error);
    if (!worker->spec || !gain_access_to_own_files(error) || !open_reviews(worker, error))
        return false;
    if (action == REVIEW_RECOVER)
        return true;
    if (action == REVIEW_PREPARE)
        return review_share_restart(worker->reviews->pdata[0], moment, error);
    if (action == REVIEW_CHECK)
        return check_no_changes(worker, error);
    if (!select_changes(worker, error))
        return false;
    switch (action) {
    case REVIEW_DIFF:
        return worker_diff(worker, error);
    case REVIEW_APPLY:
        return worker_apply(worker, error);
    case REVIEW_PLAN_DISCARD:
        return plan_discard(worker, answer->shares, error);
    default:
        return discard(worker, error);
    }
}

static void worker_clear(Worker *worker)
{
    g_ptr_array_unref(worker->reviews);
    g_clear_pointer(&worker->spec, record_free);
    g_clear_pointer(&worker->store, store_free);
    record_free(worker->request);
    close_fd(&worker->output);
}

int review_worker_main(void)
{
    close_other_fds(INHERITED_FD);
    reset_signals();
    /* A closed pipe and a file past `ulimit -f` are errors like any other, after which an apply is taken
     * back. */
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    (void)prctl(PR_SET_NAME, "berth-changes"); /* only for `ps` */
    g_autoptr(Channel) channel = channel_new(INHERITED_FD, true);
    g_auto(Message) message = {};
    if (!channel_receive(channel, &message, -1, nullptr) || message.type != MSG_RESULT)
        return EXIT_FAILURE;

    Worker worker = {
        .channel = channel,
        .request = record_unpack(&review_request_type, message.body),
        .output = message.n_fds > 0 ? g_steal_fd(&message.fds[0]) : -1,
        .reviews = g_ptr_array_new_with_free_func((GDestroyNotify)review_share_free),
    };
    g_autoptr(ReviewRequest) answer = record_new(&review_request_type);
    g_autoptr(GError) error = nullptr;
    bool done = serve(&worker, answer, &error);
    worker_clear(&worker);
    GVariant *body = done ? record_pack(answer) : error_to_body(error);
    return channel_send(channel, done ? MSG_RESULT : MSG_ERROR, body, nullptr, 0, nullptr) ? EXIT_SUCCESS
                                                                                           : EXIT_FAILURE;
}
