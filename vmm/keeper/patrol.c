#include "keeper/patrol.h"

#include "changes/held.h"
#include "triggers/unchecked.h"
#include "view/plan.h"

#include <sys/socket.h>
#include <sys/un.h>

struct Patrol {
    SurveyPurpose purpose;
    bool is_throwaway;
    Surveyor *surveyor;
    Holder *holder;

    UncheckedFile *unchecked;
    char *unchecked_as; /* tells whether the file is up to date; NULL while there is none */
};

void round_clear(Round *round)
{
    g_clear_pointer(&round->masks, g_ptr_array_unref);
    g_clear_pointer(&round->special_files, g_ptr_array_unref);
    g_clear_pointer(&round->news, g_ptr_array_unref);
}

Patrol *patrol_new(const char *workspace, SurveyPurpose purpose)
{
    Patrol *patrol = g_new(Patrol, 1);
    *patrol = (Patrol){purpose, !workspace, surveyor_new(purpose), holder_new(workspace, !workspace),
                       .unchecked = unchecked_file_new()};
    return patrol;
}

void patrol_free(Patrol *patrol)
{
    unchecked_file_free(patrol->unchecked);
    holder_free(patrol->holder);
    surveyor_free(patrol->surveyor);
    g_free(patrol->unchecked_as);
    g_free(patrol);
}

const Surveyor *patrol_surveyor(const Patrol *patrol)
{
    return patrol->surveyor;
}

/* Masks. */

/* An overlay would show the files under those masks. */
static bool meets_named_path(const Spec *spec, const char *folder)
{
    g_autoptr(GPtrArray) named = rules_new(spec);
    FOR_EACH (const Rule, rule, named) {
        const char *paths[] = {rule->path, rule->target ? rule->target : rule->path};
        for (gsize i = 0; i < G_N_ELEMENTS(paths); i++)
            if (path_below(paths[i], folder) || path_below(folder, paths[i]))
                return true;
    }
    FOR_EACH (const Share, share, spec->shares)
        if (path_below(share->source, folder))
            return true;
    return false;
}

/*
 * With an overlay, commands go on seeing what is held from a folder, and git can switch branches that differ
 * in it. Without one the folder is only read-only.
 */
static bool add_overlay(Patrol *patrol, const Spec *spec, const Place *place, Mask *mask)
{
    const Share *share = spec_share_of(spec, place->path);
    if (!place->is_work_folder || !share || !is_plainly_writable(share->mode))
        return false;
    const char *path = path_below(place->path, share->source);
    const Store *store = holder_existing_store(patrol->holder);
    bool is_needed =
        (place->is_protected && place->is_checked_out) || (store && held_has_folder(store, share, path));
    if (!is_needed || meets_named_path(spec, place->path))
        return false;
    g_autoptr(GError) error = nullptr;
    g_auto(HeldOverlay) overlay = {};
    store = holder_store(patrol->holder, spec, &error);
    if (!store || !held_prepare_overlay(store, share, path, &overlay, &error)) {
        g_debug("writes to %s cannot be held: %s", place->path, error->message);
        return false;
    }
    mask->kind = MASK_HOLD;
    mask->upper = g_steal_pointer(&overlay.upper);
    mask->work = g_steal_pointer(&overlay.work);
    mask->is_surveyed = !place->is_protected;
    mask->generation =
        mask->is_surveyed + overlay.generation + surveyor_signature(patrol->surveyor, place->path);
    holder_note_overlay(patrol->holder, place->path);
    return true;
}

/* Nothing that git writes in a review share reaches the host, and `apply` leaves it out. */
static bool is_left_to_review(const Spec *spec, const Place *place)
{
    bool is_reviewed = false;
    FOR_EACH (const Share, share, spec->shares) {
        if (!path_below(place->path, share->source))
            continue;
        if (is_plainly_writable(share->mode))
            return false;
        is_reviewed |= share->mode == SHARE_REVIEW;
    }
    return is_reviewed && place->is_checked_out;
}

static GPtrArray *masks_of(Patrol *patrol, const Spec *spec, const Survey *survey)
{
    GPtrArray *masks = g_ptr_array_new_with_free_func(record_free);
    FOR_EACH (const Place, place, survey->places) {
        if (is_left_to_review(spec, place) || (!place->is_protected && !place->is_work_folder))
            continue;
        g_autoptr(Mask) mask = record_new(&mask_type);
        *mask = (Mask){g_strdup(place->path), MASK_PROTECT, .is_loose = !place->is_pinned};
        if (add_overlay(patrol, spec, place, mask) || place->is_protected)
            g_ptr_array_add(masks, g_steal_pointer(&mask));
    }
    return masks;
}

/* A socket that nobody has open stays so. Connecting for datagrams tells, and no server notices it. */
static bool is_stale_socket(const char *path)
{
    auto_fd file = open_no_links(AT_FDCWD, path, O_PATH);
    struct stat status;
    if (file < 0 || fstat(file, &status) < 0 || !S_ISSOCK(status.st_mode))
        return false;
    struct sockaddr_un address = {AF_UNIX};
    g_snprintf(address.sun_path, sizeof address.sun_path, "/proc/self/fd/%d", file);
    auto_fd probe = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    return probe >= 0 && connect(probe, (struct sockaddr *)&address, sizeof address) < 0 &&
           errno == ECONNREFUSED;
}

static GPtrArray *special_files_of(const Patrol *patrol, const Survey *survey)
{
    GPtrArray *paths = strings_new();
    FOR_EACH (const char, path, survey->special_files)
        if (patrol->purpose == SURVEY_FOR_NEAR_SANDBOX && !is_stale_socket(path))
            strings_add(paths, path, nullptr);
    return paths;
}

/* A round. */

/* Commands run even if this fails: on a full disk, one of them may be what frees it. */
static void record_unchecked(Patrol *patrol, const Round *round)
{
    if (round->stays_idle) {
        if (round->kind == ROUND_FINAL)
            unchecked_file_remove(patrol->unchecked);
        else
            unchecked_file_void(patrol->unchecked);
        g_clear_pointer(&patrol->unchecked_as, g_free);
        return;
    }
    const Trust *trust = surveyor_trust(patrol->surveyor);
    const char *workspace = holder_workspace(patrol->holder);
    g_autofree char *now =
        g_strdup_printf("%u %u %s", trust_count(trust), round->spec->shares->len, workspace ? workspace : "");
    g_autoptr(GError) error = nullptr;
    if (trust_count(trust) == 0 || g_strcmp0(now, patrol->unchecked_as) == 0) {
        if (round->wants_watches && round->kind == ROUND_LOOK)
            unchecked_file_flush(patrol->unchecked);
        return;
    }
    if (!unchecked_file_write(patrol->unchecked, round->spec, trust, workspace, patrol->is_throwaway,
                              &error)) {
        g_debug("a crash would go unnoticed: %s", error->message);
        return;
    }
    g_free(patrol->unchecked_as);
    patrol->unchecked_as = g_steal_pointer(&now);
}

static Survey *survey_shares(Patrol *patrol, const Round *round, GError **error)
{
    SurveyOptions options = {.git_is_idle = round->git_is_idle, .is_routine = !round->was_idle};
    if (round->is_idle)
        options.refresh |= REFRESH_UNBAR;
    if (round->wants_watches && round->kind != ROUND_FINAL)
        options.refresh |= REFRESH_WATCH;
    if (round->was_idle)
        surveyor_reset(patrol->surveyor);
    if (round->kind != ROUND_LOOK)
        return holder_sweep(patrol->holder, patrol->surveyor, round->spec, options, error);
    Survey *survey = surveyor_run(patrol->surveyor, round->spec, options, error);
    surveyor_finish(patrol->surveyor);
    return survey;
}

static bool run_final_round(Patrol *patrol, Round *round, GError **error)
{
    g_autoptr(Survey) survey = round->was_idle ? nullptr : survey_shares(patrol, round, error);
    holder_tidy(patrol->holder);
    round->has_held_files = holder_conclude(patrol->holder);
    return round->was_idle || survey;
}

static bool run_round(Patrol *patrol, Round *round, GError **error)
{
    g_autoptr(Survey) survey = survey_shares(patrol, round, error);
    if (!survey)
        return false;
    if (round->kind == ROUND_EXIT)
        holder_collect(patrol->holder, round->is_idle);
    round->has_triggers = survey->triggers->len > 0;
    round->masks = masks_of(patrol, round->spec, survey);
    round->special_files = special_files_of(patrol, survey);
    return true;
}

bool patrol_run(Patrol *patrol, Round *round, GError **error)
{
    bool is_done =
        round->kind == ROUND_FINAL ? run_final_round(patrol, round, error) : run_round(patrol, round, error);
    round->news = holder_take_news(patrol->holder);
    if (is_done)
        record_unchecked(patrol, round);
    return is_done;
}
