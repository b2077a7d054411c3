/*
 * `berth diff`: records what is about to be shown, and feeds it to berth-diff.
 *
 * The record comes first, and the lock is given up before any output, since a person may well run `apply`
 * while a pager still has the diff open.
 */
#include "changes/worker.h"

#include "changes/diff-input.h"
#include "changes/shown.h"
#include "util/places.h"

#include <signal.h>
#include <sys/wait.h>

/* So much content is kept between being hashed and being shown. The rest is read and hashed twice. */
static constexpr gint64 MAX_KEPT_SIZE = (gint64)128 * 1024 * 1024;

typedef struct {
    Worker *worker;
    GHashTable *contents; /* GBytes by Change */
    gint64 kept_size;
    FILE *formatter;
} Show;

static bool has_text(const Stamp *stamp)
{
    return (S_ISREG(stamp->mode) || S_ISLNK(stamp->mode)) && stamp->size <= DIFF_MAX_CONTENT_SIZE;
}

/* A file that cannot be read is met again, and named, when its version is read. */
static void keep_content(Show *show, const ChangeSet *set, Change *change)
{
    if (!has_text(&change->new) || show->kept_size + change->new.size > MAX_KEPT_SIZE)
        return;
    GBytes *content = content_read(set->source, change->path, &change->new, nullptr);
    if (!content)
        return;
    g_hash_table_insert(show->contents, change, content);
    show->kept_size += change->new.size;
    change->version = version_of_bytes(change->new.mode, content);
    change->has_version = true;
}

static bool record_diff(Show *show, ReviewShare *review, GError **error)
{
    ChangeSet *set = &review->set;
    if (set->source < 0)
        return true;
    FOR_EACH (Change, change, set->changes)
        if (change->selected)
            keep_content(show, set, change);
    g_autoptr(Shown) shown = shown_load(set->state, error);
    if (!shown || !shown_note_diff(shown, set, review->paths, error) || !shown_save(shown, error))
        return false;
    return set->host < 0 || baseline_save(set->baseline, error);
}

static bool record_again(const ReviewShare *review, const Change *change, GError **error)
{
    if (!review_share_lock(review, true, error))
        return false;
    g_autoptr(Shown) shown = shown_load(review->set.state, error);
    if (!shown)
        return false;
    shown_note_change(shown, change);
    return shown_save(shown, error) && review_share_lock(review, false, error);
}

/* Exactly the bytes that are on record as shown. */
static GBytes *take_content(const Show *show, const ReviewShare *review, Change *change, GError **error)
{
    gpointer kept;
    if (g_hash_table_steal_extended(show->contents, change, nullptr, &kept))
        return kept;
    g_autoptr(GBytes) content = content_read(review->set.source, change->path, &change->new, error);
    if (!content)
        return nullptr;
    Version version = version_of_bytes(change->new.mode, content);
    bool as_recorded = version_equal(&version, &change->version);
    change->version = version;
    if (!as_recorded && !record_again(review, change, error))
        return nullptr;
    return g_steal_pointer(&content);
}

static GBytes *bytes_of(const char *text)
{
    return g_bytes_new_static(text, strlen(text));
}

/* A failed write shows in ferror(). */
static void write_change(FILE *formatter, const Change *change, GBytes *const texts[N_DIFF_TEXTS])
{
    DiffHeader header = {
        .old_mode = change->old.mode, .new_mode = change->new.mode, .conflict = change->conflict};
    for (DiffText i = 0; i < N_DIFF_TEXTS; i++)
        header.sizes[i] = texts[i] ? (gint64)g_bytes_get_size(texts[i]) : DIFF_NO_TEXT;
    fwrite(&header, sizeof header, 1, formatter);
    for (DiffText i = 0; i < N_DIFF_TEXTS; i++)
        if (header.sizes[i] > 0)
            fwrite(g_bytes_get_data(texts[i], nullptr), 1, (gsize)header.sizes[i], formatter);
}

static bool send_change(const Show *show, const ReviewShare *review, Change *change, GError **error)
{
    g_autoptr(GBytes) old = nullptr;
    g_autoptr(GBytes) new = nullptr;
    if (has_text(&change->old)) {
        old = content_read(review->set.host, change->path, &change->old, error);
        if (!old)
            return false;
    }
    if (has_text(&change->new)) {
        new = take_content(show, review, change, error);
        if (!new)
            return false;
    }
    const char *path = *change->path ? change->path : ".";
    g_autofree char *name =
        path_join(show->worker->has_several_folders ? review->share->target + 1 : "", path);
    g_autoptr(GBytes) name_text = bytes_of(name);
    g_autoptr(GBytes) share_text = bytes_of(review->share->target);
    g_autoptr(GBytes) path_text = bytes_of(path);
    write_change(show->formatter, change, (GBytes *[]){name_text, share_text, path_text, old, new});
    return true;
}

/* A folder that comes or goes with its contents needs no line of its own, unless there is more to say about
 * it. */
static bool is_implied(const GPtrArray *changes, guint index)
{
    const Change *change = changes->pdata[index];
    if ((change->old.mode && change->new.mode) || change->conflict || change->new.mode & S_IWOTH)
        return false;
    guint neighbour = change->new.mode ? index + 1 : index - 1;
    return neighbour < changes->len && ((const Change *)changes->pdata[neighbour])->parent == change;
}

static bool send_changes(const Show *show, GError **error)
{
    FOR_EACH (const ReviewShare, review, show->worker->reviews) {
        const GPtrArray *changes = review->set.changes;
        for (guint i = 0; i < changes->len && !ferror(show->formatter); i++) {
            Change *change = changes->pdata[i];
            bool is_missing_top = !*change->path && !change->old.mode;
            if (!change->selected || is_missing_top || is_implied(changes, i))
                continue;
            if (!send_change(show, review, change, error))
                return false;
        }
    }
    return true;
}

static bool await_formatter(GPid pid, int complaints, GError **error)
{
    char text[PATH_MAX] = "";
    bool complained = TEMP_FAILURE_RETRY(read(complaints, text, sizeof text - 1)) > 0;
    int status = -1;
    TEMP_FAILURE_RETRY(waitpid(pid, &status, 0));
    /* A reader that has seen enough is no failure. */
    if (!complained && (status == 0 || (WIFSIGNALED(status) && WTERMSIG(status) == SIGPIPE)))
        return true;
    return fail(error, BERTH_ERROR_FAILED, "%s", complained ? text : "berth-diff was killed");
}

static bool print_diff(Show *show, GError **error)
{
    g_autofree char *program = helper_path("berth-diff");
    g_autofree char *format = g_strdup_printf("%u", show->worker->request->format);
    GPid pid;
    int input;
    auto_fd complaints = -1;
    g_debug("starting %s", program);
    if (!g_spawn_async_with_pipes_and_fds(nullptr, (const char *[]){program, format, nullptr}, nullptr,
                                          G_SPAWN_DO_NOT_REAP_CHILD | G_SPAWN_CLOEXEC_PIPES, nullptr, nullptr,
                                          -1, show->worker->output, -1, nullptr, nullptr, 0, &pid, &input,
                                          nullptr, &complaints, error))
        return false;
    show->formatter = fdopen(input, "w");
    if (!show->formatter)
        return fail_errno(error, "cannot write the diff");
    bool sent = send_changes(show, error);
    /* If the pipe has broken, the formatter's end tells why. */
    fclose(show->formatter);
    return await_formatter(pid, complaints, sent ? error : nullptr) && sent;
}

bool worker_diff(Worker *worker, GError **error)
{
    g_autoptr(GHashTable) contents =
        g_hash_table_new_full(nullptr, nullptr, nullptr, (GDestroyNotify)g_bytes_unref);
    Show show = {.worker = worker, .contents = contents};
    FOR_EACH (ReviewShare, review, worker->reviews)
        if (!record_diff(&show, review, error) || !review_share_lock(review, false, error))
            return false;
    return print_diff(&show, error);
}
