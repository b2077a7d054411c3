/* `berth apply`: judges every selected path, and then writes all of them, or explains why it writes none. */
#include "changes/worker.h"

#include "changes/journal.h"
#include "changes/overlay.h"
#include "changes/shown.h"
#include "changes/transaction.h"
#include "util/values.h"
#include "view/plan.h"

#include <signal.h>

static constexpr guint MAX_LISTED_REFUSALS = 50;
/* A longer command is of no use to a person. */
static constexpr guint MAX_SUGGESTION_LENGTH = 4000;

/* The verdict on one share. The sets own their paths. */
typedef struct {
    ReviewShare *review;
    Shown *shown;
    GHashTable *unseen;  /* changed inside since a diff */
    GHashTable *refused; /* of the selected paths */
} Verdict;

static void verdict_free(gpointer data)
{
    Verdict *verdict = data;
    g_clear_pointer(&verdict->shown, shown_free);
    g_hash_table_unref(verdict->unseen);
    g_hash_table_unref(verdict->refused);
    g_free(verdict);
}

/* NULL when the change may be written. */
static const char *objection_to(const Worker *worker, const Verdict *verdict, const GPtrArray *rules,
                                const Change *change)
{
    g_autofree char *on_host = path_join(verdict->review->set.folder, change->path);
    if (rules_cover(rules, on_host))
        return "it is protected, so it can only be discarded";
    if (strstr(on_host, "/" TEMPORARY_PREFIX))
        return "berth needs that name, so it can only be discarded";
    if (g_hash_table_contains(verdict->unseen, change->path))
        return change->conflict
                   ? "it changed on the host meanwhile, and 'berth diff' has not shown it as it is now"
                   : "it changed inside after the last 'berth diff'; run that again";
    if (change->conflict && !worker->request->force)
        return "it changed on the host meanwhile (--force overwrites it)";
    return nullptr;
}

static void refuse(const Worker *worker, Verdict *verdict, const char *path, const char *why, guint *count)
{
    g_hash_table_add(verdict->refused, g_strdup(path));
    g_autofree char *on_host = path_join(verdict->review->set.folder, path);
    if (++*count <= MAX_LISTED_REFUSALS)
        worker_warn(worker, "%s was not applied: %s", on_host, why);
}

static bool is_asked_for(const ReviewShare *review, const char *path)
{
    FOR_EACH (const char, asked, review->paths)
        if (is_at_or_below(path, asked))
            return true;
    return false;
}

static bool judge(const Worker *worker, Verdict *verdict, const GPtrArray *rules, guint *count,
                  GError **error)
{
    ChangeSet *set = &verdict->review->set;
    if (set->host < 0 && change_set_has_selection(set))
        return fail(error, BERTH_ERROR_NOT_FOUND, "%s is gone, or has become a link; restore it",
                    set->folder);
    verdict->shown = shown_load(set->state, error);
    if (!verdict->shown)
        return false;
    if (set->host >= 0 && !shown_find_unseen(verdict->shown, set, verdict->unseen, error))
        return false;
    change_set_select_new_folders(set);
    FOR_EACH (const Change, change, set->changes) {
        const char *objection = change->selected ? objection_to(worker, verdict, rules, change) : nullptr;
        if (objection)
            refuse(worker, verdict, change->path, objection, count);
    }
    GHashTableIter iter;
    g_hash_table_iter_init(&iter, verdict->unseen);
    for (gpointer path; g_hash_table_iter_next(&iter, &path, nullptr);)
        if (is_asked_for(verdict->review, path) && !g_hash_table_contains(verdict->refused, path))
            refuse(worker, verdict, path, "the change that 'berth diff' showed is gone; run that again",
                   count);
    return true;
}

static bool needs_refused_folder(const Verdict *verdict, const Change *change)
{
    for (const Change *up = change->parent; up && change_makes_folder(up); up = up->parent)
        if (g_hash_table_contains(verdict->refused, up->path))
            return true;
    return false;
}

/* The shortest start of the path that was asked for and has nothing refused below it, or NULL. */
static char *widest_free_path(const Verdict *verdict, GHashTable *above_refused, const char *path)
{
    for (const char *end = path;; end = strchrnul(end + 1, '/')) {
        g_autofree char *start = g_strndup(path, (gsize)(end - path));
        if (!g_hash_table_contains(above_refused, start) && is_asked_for(verdict->review, start))
            return g_steal_pointer(&start);
        if (!*end)
            return nullptr;
    }
}

/* As short as it can be typed here. */
static char *path_to_type(const Worker *worker, const ReviewShare *review, const char *path)
{
    g_autofree char *again = review_share_resolve(review->share, path);
    if (!worker->has_several_folders && *path != '-' && g_strcmp0(again, path) == 0)
        return shell_word(path);
    g_autofree char *on_host = path_join(review->set.folder, path);
    return shell_word(on_host);
}

/* Adds the fewest paths that name all that could be applied. */
static void list_the_rest(const Worker *worker, const Verdict *verdict, GString *words)
{
    g_autoptr(GHashTable) above_refused = path_set_new();
    g_autoptr(GHashTable) listed = path_set_new();
    GHashTableIter iter;
    g_hash_table_iter_init(&iter, verdict->refused);
    for (gpointer path; g_hash_table_iter_next(&iter, &path, nullptr);)
        add_with_parents(above_refused, path);
    FOR_EACH (const Change, change, verdict->review->set.changes) {
        if (!change->selected || needs_refused_folder(verdict, change) || words->len > MAX_SUGGESTION_LENGTH)
            continue;
        g_autofree char *path = widest_free_path(verdict, above_refused, change->path);
        if (!path || !g_hash_table_add(listed, g_strdup(path)))
            continue;
        g_autofree char *word = path_to_type(worker, verdict->review, path);
        g_string_append_printf(words, " %s", word);
    }
}

static bool fail_as_refused(const Worker *worker, const GPtrArray *verdicts, guint count, GError **error)
{
    const char *name = worker->store->name;
    g_autoptr(GString) words = g_string_new(nullptr);
    FOR_EACH (const Verdict, verdict, verdicts)
        list_the_rest(worker, verdict, words);
    g_autoptr(GString) text = g_string_new(nullptr);
    g_string_printf(text, "nothing was applied, because of %u path%s; ", count, count == 1 ? "" : "s");
    if (words->len == 0)
        g_string_append_printf(text, "see 'berth diff %s'", name);
    else if (words->len > MAX_SUGGESTION_LENGTH)
        g_string_append_printf(text,
                               "name the rest with 'berth apply %s PATH...', or first drop these with "
                               "'berth discard %s PATH...'",
                               name, name);
    else
        g_string_append_printf(text, "to apply the rest: berth apply %s%s%s", name,
                               worker->request->force ? " --force" : "", words->str);
    return fail(error, BERTH_ERROR_CONFLICT, "%s", text->str);
}

/* Ctrl-C ends the caller, and that stops the apply where it can still be taken back cleanly. */
static void ignore_interruptions(void)
{
    signal(SIGINT, SIG_IGN);
    signal(SIGTERM, SIG_IGN);
    signal(SIGHUP, SIG_IGN);
}

static bool judge_and_write(Worker *worker, const Screen *screen, GError **error)
{
    g_autoptr(GPtrArray) rules = rules_new(worker->spec);
    g_autoptr(GPtrArray) verdicts = g_ptr_array_new_with_free_func(verdict_free);
    g_autoptr(GPtrArray) sets = g_ptr_array_new();
    guint refusals = 0;
    FOR_EACH (ReviewShare, review, worker->reviews) {
        Verdict *verdict = g_new(Verdict, 1);
        *verdict = (Verdict){review, nullptr, path_set_new(), path_set_new()};
        g_ptr_array_add(verdicts, verdict);
        g_ptr_array_add(sets, &review->set);
        if (!judge(worker, verdict, rules, &refusals, error))
            return false;
    }
    if (refusals > 0)
        return fail_as_refused(worker, verdicts, refusals, error);

    if (!worker_release_triggers(worker, screen, error))
        return false;
    ignore_interruptions();
    worker_audit(worker, "apply");
    const ReviewShare *first = worker->reviews->pdata[0];
    if (!transaction_write(sets, first->shared_state, channel_fd(worker->channel), error))
        return false;
    FOR_EACH (const Verdict, verdict, verdicts) {
        ChangeSet *set = &verdict->review->set;
        overlay_note_applied(set);
        shown_note_apply(verdict->shown, verdict->unseen);
        if (set->host >= 0 && !(shown_save(verdict->shown, error) && baseline_save(set->baseline, error)))
            return false;
    }
    return true;
}

bool worker_apply(Worker *worker, GError **error)
{
    g_autoptr(GPtrArray) written = g_ptr_array_new();
    FOR_EACH (const ReviewShare, review, worker->reviews)
        if (change_set_has_selection(&review->set))
            g_ptr_array_add(written, (Share *)review->share);
    g_autoptr(Screen) screen = screen_begin(worker->store, written, error);
    if (!screen)
        return false;
    bool is_applied = worker_leave_triggers(worker, screen, error) && judge_and_write(worker, screen, error);
    /* Also after a failure, which may have written a part. */
    return worker_finish_releasing(worker, screen, is_applied ? error : nullptr) && is_applied;
}
