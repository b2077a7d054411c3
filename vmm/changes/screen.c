#include "changes/screen.h"

#include "changes/holder.h"
#include "triggers/unchecked.h"

static constexpr SurveyOptions all_at_rest = {REFRESH_UNBAR, .git_is_idle = true};

struct Screen {
    Spec *spec;
    char *workspace;
    Surveyor *surveyor;
    Survey *before;
    UncheckedFile *unchecked;
};

void screen_free(Screen *screen)
{
    unchecked_file_free(screen->unchecked);
    g_clear_pointer(&screen->before, survey_free);
    surveyor_free(screen->surveyor);
    g_clear_pointer(&screen->spec, record_free);
    g_free(screen->workspace);
    g_free(screen);
}

Screen *screen_begin(const Store *store, const GPtrArray *shares, GError **error)
{
    g_autoptr(Screen) screen = g_new(Screen, 1);
    *screen = (Screen){store_read_spec(store, error), g_strdup(store->name), surveyor_new(SURVEY_FOR_APPLY),
                       .unchecked = unchecked_file_new()};
    if (!screen->spec)
        return nullptr;
    g_ptr_array_set_size(screen->spec->shares, 0);
    FOR_EACH (const Share, share, shares)
        g_ptr_array_add(screen->spec->shares, record_copy(share));
    screen->before = surveyor_run(screen->surveyor, screen->spec, all_at_rest, error);
    surveyor_finish(screen->surveyor);
    if (!screen->before)
        return nullptr;
    const Trust *trust = surveyor_trust(screen->surveyor);
    if (shares->len > 0 &&
        !unchecked_file_write(screen->unchecked, screen->spec, trust, store->name, false, error))
        return nullptr;
    return g_steal_pointer(&screen);
}

bool screen_is_in_place(const Screen *screen, const char *path)
{
    FOR_EACH (const Place, place, screen->before->places)
        if (path_below(path, place->path))
            return true;
    return false;
}

static bool hold_and_describe(Holder *holder, Surveyor *surveyor, const Spec *spec, GPtrArray *lines,
                              GError **error)
{
    g_autoptr(Survey) survey = holder_sweep(holder, surveyor, spec, all_at_rest, error);
    holder_tidy(holder);
    g_autoptr(GPtrArray) news = holder_take_news(holder);
    g_ptr_array_extend_and_steal(lines, held_files_describe(news));
    return survey != nullptr;
}

bool screen_end(Screen *screen, GPtrArray *lines, GError **error)
{
    g_autoptr(Holder) holder = holder_new(screen->workspace, false);
    if (!hold_and_describe(holder, screen->surveyor, screen->spec, lines, error))
        return false;
    unchecked_file_remove(screen->unchecked);
    return true;
}

static bool screen_after_crash(const Unchecked *unchecked, GPtrArray *lines, GError **error)
{
    g_autoptr(Surveyor) surveyor = surveyor_new(SURVEY_FOR_APPLY);
    FOR_EACH (const char, fingerprint, unchecked->fingerprints)
        trust_add(surveyor_trust(surveyor), fingerprint);
    trust_commit(surveyor_trust(surveyor));
    g_autoptr(Holder) holder = holder_new(unchecked->workspace, unchecked->is_throwaway);
    /* Nobody has been told of what that run's store holds. */
    if (unchecked->is_throwaway)
        holder_note_overlay(holder, "/");
    holder_collect(holder, true);
    if (!hold_and_describe(holder, surveyor, unchecked->spec->pdata[0], lines, error))
        return false;
    holder_conclude(holder);
    return true;
}

GPtrArray *screen_after_crashes(void)
{
    GPtrArray *lines = strings_new();
    g_autoptr(GPtrArray) files = unchecked_files_claim();
    FOR_EACH (UncheckedFile, file, files) {
        g_autoptr(GError) error = nullptr;
        g_autoptr(Unchecked) unchecked = unchecked_file_read(file);
        /* The file stays after a failure, so every start says so until a person has seen to it. */
        if (!unchecked || screen_after_crash(unchecked, lines, &error))
            unchecked_file_remove(file);
        else
            g_ptr_array_add(lines, printable(error->message));
    }
    return lines;
}
