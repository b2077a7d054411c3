#include "keeper/sentry.h"

#include "base/watch.h"
#include "changes/screen.h"
#include "keeper/patrol.h"
#include "util/stamp.h"

/* Not every write raises an event: a mapping's does not, nor one through another hard link. */
static constexpr guint INTERVAL_MS = 250;
/* A build raises events all the time. */
static constexpr gint64 MIN_INTERVAL_MS = 100;
/* So that a script can finish with the file that it has just made, and ends as it would outside. */
static constexpr guint GRACE_MS = 150;
/* An idle workspace watches its folders if that saves each command more than this. */
static constexpr gint64 WORTH_WATCHING_US = 1000;
static constexpr gint64 QUICK_ROUND_US = 3000;

struct Sentry {
    const Store *store;
    const AuditLog *audit;
    void (*masks_changed)(gpointer);
    gpointer data;
    Sandbox *sandbox;
    Spec *spec;

    GPtrArray *commands; /* the granted shares of each */
    guint n_running;     /* those that have not ended */
    bool expects_command, has_leftovers;
    bool is_on_guard;    /* something may have run since the last round, or may before the next */
    bool may_skip_round; /* it is on guard, and no round is ending that */
    bool is_closed, is_concluded;

    Patrol *patrol; /* NULL until it has started */
    AsyncLock *lock;
    bool is_patrolling;
    gint64 last_round, last_duration;
    bool wants_watches;
    guint timer;
    RoundKind next_kind;
    GPtrArray *watches;

    GPtrArray *masks;
    GPtrArray *untold; /* of HeldFile */
    bool has_held_files;
};

/* A round that waits for its turn, or is under way. */
typedef struct {
    Sentry *sentry;
    Round round;
    GPtrArray *begins, *ends; /* the granted shares of a command, or NULL */
    Spec *next_spec, *widened;
    gint64 started;
    Callback done;
} Turn;

static void clear_watch(gpointer watch)
{
    watch_clear(&(Watch *){watch});
}

Sentry *sentry_new(const Store *store, const AuditLog *audit, void (*masks_changed)(gpointer), gpointer data)
{
    Sentry *sentry = g_new(Sentry, 1);
    *sentry = (Sentry){
        .store = store,
        .audit = audit,
        .masks_changed = masks_changed,
        .data = data,
        .commands = g_ptr_array_new_with_free_func((GDestroyNotify)g_ptr_array_unref),
        .lock = async_lock_new(),
        .watches = g_ptr_array_new_with_free_func(clear_watch),
        .masks = g_ptr_array_new(),
        .untold = g_ptr_array_new_with_free_func(held_file_free),
    };
    return sentry;
}

void sentry_free(Sentry *sentry)
{
    g_clear_handle_id(&sentry->timer, g_source_remove);
    g_ptr_array_unref(sentry->watches);
    g_clear_pointer(&sentry->patrol, patrol_free);
    g_clear_pointer(&sentry->spec, record_free);
    async_lock_free(sentry->lock);
    g_ptr_array_unref(sentry->commands);
    g_ptr_array_unref(sentry->masks);
    g_ptr_array_unref(sentry->untold);
    g_free(sentry);
}

void sentry_use_sandbox(Sentry *sentry, Sandbox *sandbox)
{
    sentry->sandbox = sandbox;
}

const GPtrArray *sentry_masks(const Sentry *sentry)
{
    return sentry->masks;
}

bool sentry_has_held_files(const Sentry *sentry)
{
    return sentry->has_held_files;
}

/* What a round has found. */

/* The guard cannot answer for a file that is gone, and another may have its name a moment later. */
static bool is_hosts_special_file(const Sentry *sentry, const char *path, guint64 *inode)
{
    Guard *guard = sentry->sandbox ? sandbox_guard(sentry->sandbox) : nullptr;
    Stamp before, after;
    if (!stamp_read(AT_FDCWD, path, &before, nullptr) || (guard && guard_made_special_file(guard, path)))
        return false;
    *inode = before.inode;
    return before.mode && stamp_read(AT_FDCWD, path, &after, nullptr) && after.inode == before.inode;
}

static bool are_same_masks(const GPtrArray *one, const GPtrArray *other)
{
    if (one->len != other->len)
        return false;
    for (guint i = 0; i < one->len; i++) {
        const Mask *first = one->pdata[i], *second = other->pdata[i];
        if (first->kind != second->kind || first->generation != second->generation ||
            !g_str_equal(first->path, second->path))
            return false;
    }
    return true;
}

/* Returns whether they have changed. */
static bool take_masks(Sentry *sentry, Round *round)
{
    if (!round->masks)
        return false;
    FOR_EACH (const char, path, round->special_files) {
        guint64 inode;
        if (!is_hosts_special_file(sentry, path, &inode))
            continue;
        Mask *mask = record_new(&mask_type);
        *mask = (Mask){g_strdup(path), MASK_BLOCK, .is_loose = true, .generation = inode};
        g_ptr_array_add(round->masks, mask);
    }
    if (are_same_masks(sentry->masks, round->masks))
        return false;
    g_ptr_array_unref(sentry->masks);
    sentry->masks = g_steal_pointer(&round->masks);
    return true;
}

static void take_news(Sentry *sentry, Round *round)
{
    if (!round->news || round->news->len == 0)
        return;
    FOR_EACH (const HeldFile, file, round->news)
        audit_log_event(sentry->audit, "protected-name-created", "path", file->path, nullptr);
    g_ptr_array_extend_and_steal(sentry->untold, g_steal_pointer(&round->news));
}

void sentry_tell(Sentry *sentry, Client *client)
{
    if (sentry->untold->len == 0 || !client_is_connected(client))
        return;
    g_autoptr(GPtrArray) lines = held_files_describe(sentry->untold);
    FOR_EACH (const char, line, lines)
        client_notify(client, BERTH_NOTICE_WARNING, "%s", line);
    g_ptr_array_set_size(sentry->untold, 0);
}

/* When rounds are made. */

static void ask_for_round(Sentry *sentry, RoundKind kind, Turn turn);

static gboolean on_timer(gpointer data)
{
    Sentry *sentry = data;
    sentry->timer = 0;
    sentry->wants_watches = true;
    ask_for_round(sentry, sentry->next_kind, (Turn){});
    return G_SOURCE_REMOVE;
}

static void plan_round(Sentry *sentry, RoundKind kind, guint delay_ms)
{
    g_clear_handle_id(&sentry->timer, g_source_remove);
    sentry->next_kind = kind;
    sentry->timer = g_timeout_add(delay_ms, on_timer, sentry);
}

static void on_events(gpointer data)
{
    Sentry *sentry = data;
    gint64 since_ms = (g_get_monotonic_time() - sentry->last_round) / 1000;
    g_ptr_array_set_size(sentry->watches, 0);
    if (sentry->next_kind == ROUND_LOOK && since_ms < INTERVAL_MS)
        plan_round(sentry, ROUND_LOOK, (guint)MAX(MIN_INTERVAL_MS - since_ms, 0));
}

static void plan_next_round(Sentry *sentry, const Turn *turn)
{
    sentry->last_round = g_get_monotonic_time();
    sentry->last_duration = sentry->last_round - turn->started;
    if (sentry->is_closed)
        return;
    if (!sentry->is_on_guard) {
        g_clear_handle_id(&sentry->timer, g_source_remove);
        if (!sentry->wants_watches && sentry->last_duration > WORTH_WATCHING_US)
            plan_round(sentry, ROUND_LOOK, INTERVAL_MS);
        return;
    }
    /* Commands that start and end all the time must not put off a round that is to hold something. */
    if (sentry->timer && sentry->next_kind == ROUND_HOLD)
        return;
    if (turn->round.has_triggers) {
        plan_round(sentry, ROUND_HOLD, GRACE_MS);
        return;
    }
    plan_round(sentry, ROUND_LOOK, INTERVAL_MS);
    g_autoptr(GArray) events = surveyor_events(patrol_surveyor(sentry->patrol));
    for (guint i = 0; i < events->len; i++)
        g_ptr_array_add(sentry->watches,
                        watch_new(g_array_index(events, int, i), G_IO_IN, on_events, sentry));
}

/* A round. */

static void add_shares(Spec *spec, const GPtrArray *shares)
{
    FOR_EACH (const Share, share, shares) {
        const Share *same = spec_find_share(spec, share->target);
        bool is_there = same && same->mode == share->mode && g_str_equal(same->source, share->source);
        if (!is_there)
            g_ptr_array_add(spec->shares, record_copy(share));
    }
}

static Spec *without_own_shares(const Spec *spec)
{
    Spec *copy = record_copy(spec);
    for (guint i = copy->shares->len; i-- > 0;)
        if (((const Share *)copy->shares->pdata[i])->own)
            g_ptr_array_remove_index(copy->shares, i);
    return copy;
}

/* The definition with the grants, or NULL if that is no other. A share that is being removed has this last
 * round. */
static Spec *widen(const Turn *turn)
{
    const Sentry *sentry = turn->sentry;
    bool has_grants = false;
    FOR_EACH (const GPtrArray, granted, sentry->commands)
        has_grants |= granted->len > 0;
    if (!has_grants && !turn->next_spec)
        return nullptr;
    Spec *spec = record_copy(turn->next_spec ? turn->next_spec : sentry->spec);
    add_shares(spec, sentry->spec->shares);
    FOR_EACH (const GPtrArray, granted, sentry->commands)
        add_shares(spec, granted);
    return spec;
}

static void begin_round(Turn *turn)
{
    Sentry *sentry = turn->sentry;
    Round *round = &turn->round;
    bool is_final = round->kind == ROUND_FINAL;
    round->git_is_idle = is_final || (sentry->n_running == 0 && round->kind == ROUND_EXIT);
    round->was_idle = !sentry->is_on_guard;
    /* The one command of a run is as good as running from the start. */
    bool is_expected = sentry->expects_command;
    round->is_idle =
        is_final || round->was_idle || (sentry->n_running == 0 && !sentry->has_leftovers && !is_expected);
    if (turn->begins) {
        g_ptr_array_add(sentry->commands, g_ptr_array_ref(turn->begins));
        sentry->n_running++;
    }
    round->stays_idle = is_final || (round->is_idle && !turn->begins && !is_expected);
    /* Trust ends with this round, so nothing may be left for a later one. */
    if (round->stays_idle && !round->was_idle && !is_final)
        round->kind = ROUND_EXIT;
    round->wants_watches = sentry->wants_watches;
    turn->widened = widen(turn);
    round->spec = turn->widened ? turn->widened : sentry->spec;
    turn->started = g_get_monotonic_time();
    sentry->is_patrolling = true;
    sentry->may_skip_round = !round->is_idle;
    g_ptr_array_set_size(sentry->watches, 0);
}

static bool end_round(Turn *turn, const GError *error)
{
    Sentry *sentry = turn->sentry;
    sentry->is_patrolling = false;
    if (!error)
        sentry->is_on_guard = !turn->round.stays_idle;
    sentry->may_skip_round = !error && sentry->is_on_guard;
    sentry->is_concluded = !error && turn->round.kind == ROUND_FINAL;
    sentry->has_held_files = turn->round.has_held_files;
    if (turn->next_spec) {
        record_free(sentry->spec);
        sentry->spec = turn->next_spec;
    }
    if (turn->ends)
        g_ptr_array_remove(sentry->commands, turn->ends);
    take_news(sentry, &turn->round);
    bool has_new_masks = take_masks(sentry, &turn->round);
    plan_next_round(sentry, turn);
    round_clear(&turn->round);
    g_clear_pointer(&turn->widened, record_free);
    return has_new_masks;
}

static bool run_round(gpointer data, GError **error)
{
    Turn *turn = data;
    return patrol_run(turn->sentry->patrol, &turn->round, error);
}

static void on_round_done(const GError *error, gpointer data)
{
    g_autofree Turn *turn = data;
    Sentry *sentry = turn->sentry;
    if (end_round(turn, error) && !sentry->is_closed)
        sentry->masks_changed(sentry->data);
    if (error && sentry->sandbox)
        sandbox_fail(sentry->sandbox, error);
    async_lock_release(sentry->lock);
    callback_run(turn->done, error);
}

/* A thread costs as much as a quick round, and no command could start during one of these anyway. */
static bool needs_thread(const Turn *turn)
{
    bool is_for_lone_command = turn->round.is_idle && (turn->begins || turn->ends);
    bool is_quick = is_for_lone_command && turn->sentry->last_duration < QUICK_ROUND_US;
    return !is_quick && turn->round.kind != ROUND_FINAL;
}

static void on_turn(const GError *unused, gpointer data)
{
    Turn *turn = data;
    g_autoptr(GError) error = nullptr;
    begin_round(turn);
    if (needs_thread(turn))
        run_in_thread(run_round, turn, (Callback){on_round_done, turn});
    else
        on_round_done(run_round(turn, &error) ? nullptr : error, turn);
}

static void ask_for_round(Sentry *sentry, RoundKind kind, Turn turn)
{
    turn.sentry = sentry;
    turn.round.kind = kind;
    async_lock_acquire(sentry->lock, (Callback){on_turn, g_memdup2(&turn, sizeof turn)});
}

/* What the keeper tells it. */

static void stop_planning(Sentry *sentry)
{
    sentry->is_closed = true;
    g_clear_handle_id(&sentry->timer, g_source_remove);
    g_ptr_array_set_size(sentry->watches, 0);
}

bool sentry_start(Sentry *sentry, const Spec *spec, SentryStart start, GError **error)
{
    g_autoptr(GPtrArray) lines = screen_after_crashes();
    FOR_EACH (const char, line, lines)
        client_notify(start.owner, BERTH_NOTICE_WARNING, "after a crash, %s", line);
    sentry->spec = without_own_shares(spec);
    sentry->expects_command = start.one_command;
    sentry->patrol = patrol_new(sentry->store ? sentry->store->name : nullptr,
                                start.reaches_sockets ? SURVEY_FOR_NEAR_SANDBOX : SURVEY_FOR_SANDBOX);
    Turn turn = {sentry, {ROUND_LOOK}};
    g_autoptr(GError) failure = nullptr;
    begin_round(&turn);
    bool is_done = run_round(&turn, &failure);
    end_round(&turn, failure);
    /* A keeper can have no thread while its sandbox boots. */
    g_clear_handle_id(&sentry->timer, g_source_remove);
    if (!is_done)
        g_propagate_error(error, g_steal_pointer(&failure));
    return is_done;
}

void sentry_set_shares(Sentry *sentry, const Spec *spec, Callback done)
{
    if (!sentry->patrol || sentry->is_closed) {
        callback_run(done, nullptr);
        return;
    }
    ask_for_round(sentry, ROUND_HOLD, (Turn){.next_spec = without_own_shares(spec), .done = done});
}

void sentry_begin_command(Sentry *sentry, GPtrArray *granted, Callback done)
{
    sentry->expects_command = false;
    if (!sentry->may_skip_round || granted->len > 0) {
        ask_for_round(sentry, ROUND_LOOK, (Turn){.begins = granted, .done = done});
        return;
    }
    g_ptr_array_add(sentry->commands, g_ptr_array_ref(granted));
    sentry->n_running++;
    if (!sentry->timer && !sentry->is_patrolling && !sentry->is_closed)
        plan_round(sentry, ROUND_LOOK, INTERVAL_MS);
    callback_run(done, nullptr);
}

void sentry_end_command(Sentry *sentry, GPtrArray *granted, bool is_last, Callback done)
{
    sentry->n_running--;
    bool is_final = is_last && sentry->n_running == 0;
    if (is_final)
        stop_planning(sentry);
    ask_for_round(sentry, is_final ? ROUND_FINAL : ROUND_EXIT, (Turn){.ends = granted, .done = done});
}

void sentry_set_leftovers(Sentry *sentry, bool any)
{
    bool have_ended = sentry->has_leftovers && !any;
    sentry->has_leftovers = any;
    if (have_ended && sentry->n_running == 0 && !sentry->is_closed)
        ask_for_round(sentry, ROUND_EXIT, (Turn){});
}

void sentry_close(Sentry *sentry, Callback done)
{
    stop_planning(sentry);
    if (!sentry->patrol || (sentry->is_concluded && !sentry->is_patrolling))
        callback_run(done, nullptr);
    else
        ask_for_round(sentry, ROUND_FINAL, (Turn){.done = done});
}
