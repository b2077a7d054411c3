#include "changes/holder.h"

#include "changes/held.h"
#include "changes/set-aside.h"
#include "changes/share.h"
#include "util/values.h"

static constexpr guint MAX_ROUNDS = 8;
static constexpr guint MAX_DESCRIBED = 20;

struct Holder {
    char *workspace;
    bool is_throwaway;
    Store *store;
    GPtrArray *news;
    GHashTable *reported; /* the ctime of each held file when it was last news, by its path on the host */
    GPtrArray *overlays;
    GHashTable *emptied; /* the new folders that files were taken from */
};

void held_file_free(gpointer data)
{
    HeldFile *file = data;
    g_free(file->path);
    g_free(file->sentence);
    g_free(file->workspace);
    g_free(file);
}

Holder *holder_new(const char *workspace, bool is_throwaway)
{
    Holder *holder = g_new(Holder, 1);
    *holder = (Holder){
        .workspace = g_strdup(workspace),
        .is_throwaway = is_throwaway,
        .news = g_ptr_array_new_with_free_func(held_file_free),
        .reported = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free),
        .overlays = strings_new(),
        .emptied = path_set_new(),
    };
    return holder;
}

void holder_free(Holder *holder)
{
    g_clear_pointer(&holder->store, store_free);
    g_ptr_array_unref(holder->news);
    g_hash_table_unref(holder->reported);
    g_ptr_array_unref(holder->overlays);
    g_hash_table_unref(holder->emptied);
    g_free(holder->workspace);
    g_free(holder);
}

/* The store. */

const char *holder_workspace(const Holder *holder)
{
    return holder->workspace;
}

/* A person can remove it at any time. */
const Store *holder_existing_store(Holder *holder)
{
    if (holder->store && !store_check_in_place(holder->store, nullptr))
        g_clear_pointer(&holder->store, store_free);
    if (!holder->store && holder->workspace)
        holder->store = store_open(holder->workspace, nullptr);
    return holder->store;
}

const Store *holder_store(Holder *holder, const Spec *spec, GError **error)
{
    if (holder_existing_store(holder))
        return holder->store;
    g_autofree char *name = store_name_for_run();
    holder->store = store_create(name, spec, error);
    if (!holder->store)
        return nullptr;
    /* To everyone else it is a stopped workspace. */
    close_fd(&holder->store->lock);
    g_free(holder->workspace);
    holder->workspace = g_steal_pointer(&name);
    holder->is_throwaway = true;
    return holder->store;
}

/* Holding. */

/* `stored` is NULL for a file that is not in the store. */
static void add_news(Holder *holder, const char *path, const char *sentence, const Stamp *stored)
{
    HeldFile *file = g_new(HeldFile, 1);
    *file = (HeldFile){g_strdup(path), g_strdup(sentence), stored ? g_strdup(holder->workspace) : nullptr,
                       holder->is_throwaway};
    g_ptr_array_add(holder->news, file);
    if (stored)
        g_hash_table_insert(holder->reported, g_strdup(path),
                            g_memdup2(&stored->changed, sizeof stored->changed));
}

static char *sentence_of(const Trigger *trigger)
{
    if (trigger->settings->len == 0)
        return g_strdup_printf("%s is held, because %s", trigger->path, trigger->reason);
    const char *first = trigger->settings->pdata[0];
    int length = (int)MIN(strcspn(first, "\n"), 200);
    return g_strdup_printf("%.*s%s in %s is held, because it can make git run or redirect something",
                           length ? length : G_MAXINT, length ? first : "what git cannot read",
                           trigger->settings->len > 1 ? " with other settings" : "", trigger->path);
}

/* Out of the way first, since a store can take long to make, or fail. */
static bool hold(Holder *holder, const Spec *spec, const Trigger *trigger, GError **error)
{
    g_autoptr(SetAside) aside = set_aside(trigger, error);
    if (!aside)
        return false;
    if (set_aside_is_empty(aside))
        return true;
    g_autoptr(GError) failure = nullptr;
    const Store *store = holder_store(holder, spec, &failure);
    g_autofree char *sentence = sentence_of(trigger);
    Stamp stored = {};
    if (store && set_aside_store(aside, store, &stored, &failure)) {
        add_news(holder, trigger->path, sentence, &stored);
        return true;
    }
    g_autofree char *where = set_aside_leave(aside);
    g_autofree char *longer = g_strdup_printf("%s. It is %s: %s", sentence, where, failure->message);
    add_news(holder, trigger->path, longer, nullptr);
    return true;
}

static void note_emptied_folders(Holder *holder, const Survey *survey)
{
    FOR_EACH (const Place, place, survey->places) {
        if (!place->is_work_folder || place->is_protected)
            continue;
        FOR_EACH (const Trigger, trigger, survey->triggers)
            if (path_below(trigger->path, place->path))
                g_hash_table_add(holder->emptied, g_strdup(place->path));
    }
}

/* One that fails must not keep the others in place. */
static bool hold_all(Holder *holder, const Spec *spec, const Survey *survey, GError **error)
{
    bool all = true;
    note_emptied_folders(holder, survey);
    FOR_EACH (const Trigger, trigger, survey->triggers)
        if (!hold(holder, spec, trigger, all ? error : nullptr))
            all = false;
    return all;
}

Survey *holder_sweep(Holder *holder, Surveyor *surveyor, const Spec *spec, SurveyOptions options,
                     GError **error)
{
    /* A failure may come of a command that was changing the folder at that moment. */
    for (guint round = 1;; round++) {
        GError **last_error = round == MAX_ROUNDS ? error : nullptr;
        g_autoptr(Survey) survey = surveyor_run(surveyor, spec, options, last_error);
        bool is_held = survey && hold_all(holder, spec, survey, last_error);
        surveyor_finish(surveyor);
        if (is_held && (survey->triggers->len == 0 || round == MAX_ROUNDS))
            return g_steal_pointer(&survey);
        if (round == MAX_ROUNDS)
            return nullptr;
    }
}

/* What is held. */

void holder_note_overlay(Holder *holder, const char *path)
{
    if (!strings_contain(holder->overlays, path))
        strings_add(holder->overlays, path, nullptr);
}

static void collect_change(Holder *holder, const ChangeSet *set, const Change *change)
{
    g_autofree char *path = path_join(set->folder, change->path);
    const gint64 *reported = g_hash_table_lookup(holder->reported, path);
    if (S_ISDIR(change->new.mode) || (reported && *reported == change->new.changed))
        return;
    FOR_EACH (const char, overlay, holder->overlays) {
        if (!path_below(path, overlay))
            continue;
        g_autofree char *sentence =
            g_strdup_printf("the change to %s is held, because tools on the host run what is there", path);
        add_news(holder, path, sentence, &change->new);
        return;
    }
}

/* Whether anything is held. In doubt it is. */
static bool scan_store(Holder *holder, bool may_prune)
{
    if (!holder_existing_store(holder))
        return false;
    bool any = false;
    g_autoptr(GPtrArray) shares = held_shares(holder->store);
    FOR_EACH (const Share, share, shares) {
        g_autoptr(GError) error = nullptr;
        g_autoptr(ReviewShare) review = review_share_open(holder->store, share, &error);
        any |= !review || review->set.changes->len > 0;
        for (guint i = 0; review && i < review->set.changes->len; i++)
            collect_change(holder, &review->set, review->set.changes->pdata[i]);
        /* The scan notes each file that it finds equal. */
        bool has_copies = review && review->set.baseline->dirty;
        if (!review || (may_prune && has_copies && !held_prune(&review->set, review->linked, &error)))
            g_debug("cannot go through the files held from %s: %s", share->source, error->message);
    }
    return any;
}

void holder_collect(Holder *holder, bool are_idle)
{
    if (holder->overlays->len > 0)
        scan_store(holder, are_idle);
}

static void remove_empty_folders(int parent, const char *name)
{
    auto_fd dir = open_no_links(parent, name, O_PATH | O_DIRECTORY);
    g_autoptr(GPtrArray) names = list_folder(dir, nullptr);
    for (guint i = 0; names && i < names->len; i++)
        remove_empty_folders(dir, names->pdata[i]);
    /* One that has files is meant to stay. */
    (void)unlinkat(parent, name, AT_REMOVEDIR);
}

void holder_tidy(Holder *holder)
{
    GHashTableIter iter;
    g_hash_table_iter_init(&iter, holder->emptied);
    for (gpointer path; g_hash_table_iter_next(&iter, &path, nullptr); g_hash_table_iter_remove(&iter)) {
        const char *name;
        auto_fd parent = open_parent(AT_FDCWD, path, &name);
        if (parent >= 0)
            remove_empty_folders(parent, name);
    }
}

bool holder_conclude(Holder *holder)
{
    if (scan_store(holder, false))
        return true;
    g_autoptr(GError) error = nullptr;
    if (!holder->is_throwaway || !holder->store)
        return false;
    /* A person may have begun to use it. */
    if (!store_lock(holder->store, &error) || !store_remove(holder->store, &error))
        g_debug("workspace %s stays: %s", holder->workspace, error->message);
    g_clear_pointer(&holder->store, store_free);
    g_clear_pointer(&holder->workspace, g_free);
    return false;
}

/* Telling. */

GPtrArray *holder_take_news(Holder *holder)
{
    GPtrArray *news = holder->news;
    holder->news = g_ptr_array_new_with_free_func(held_file_free);
    return news;
}

static char *advice_for(const HeldFile *file, bool is_only_one)
{
    g_autofree char *word = shell_word(file->path);
    g_autofree char *safe = printable(is_only_one ? word : "PATH...");
    const char *name = file->workspace;
    return g_strdup_printf("held files are kept in workspace %s; see 'berth diff %s', then drop them with "
                           "'berth %s %s' or release them with 'berth apply %s %s'",
                           name, name, file->is_throwaway ? "rm --force" : "discard", name, name, safe);
}

GPtrArray *held_files_describe(const GPtrArray *files)
{
    GPtrArray *lines = strings_new();
    g_autoptr(GHashTable) paths = g_hash_table_new(g_str_hash, g_str_equal);
    const HeldFile *stored = nullptr;
    FOR_EACH (const HeldFile, file, files) {
        if (g_hash_table_add(paths, file->path) && lines->len < MAX_DESCRIBED)
            g_ptr_array_add(lines, printable(file->sentence));
        if (file->workspace)
            stored = file;
    }
    guint count = g_hash_table_size(paths);
    if (count > MAX_DESCRIBED)
        g_ptr_array_add(lines, g_strdup_printf("%u more files are held", count - MAX_DESCRIBED));
    if (stored)
        g_ptr_array_add(lines, advice_for(stored, count == 1));
    return lines;
}
