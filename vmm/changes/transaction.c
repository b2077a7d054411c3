#include "changes/transaction.h"

#include "changes/journal.h"
#include "util/files.h"

/* Holds the id of the last apply that was committed. */
#define COMMIT_FILE "commit"

/* Up to this many files are flushed one by one. Flushing a whole file system also waits for all other
 * programs. */
static constexpr guint MAX_SINGLE_FLUSHES = 64;

static bool save_commit(int shared_state, guint64 id, GError **error)
{
    g_autoptr(Table) table = table_new(sizeof id, 1);
    *(guint64 *)table->header = id;
    return table_save(table, shared_state, COMMIT_FILE, error);
}

static bool load_commit(int shared_state, guint64 *id, GError **error)
{
    g_autoptr(Table) table = table_new(sizeof *id, 1);
    bool found;
    if (!table_load(table, shared_state, COMMIT_FILE, &found, error))
        return false;
    *id = *(const guint64 *)table->header;
    return true;
}

/* What cannot be opened has been removed, or is not the caller's to read. */
static bool flush_path(const Journal *journal, const char *path)
{
    auto_fd fd = content_open(journal->set->host, path);
    return fd < 0 || fsync(fd) == 0 || errno == EINVAL;
}

/* `staged` is whether the new files are to be flushed, besides the folders that hold the steps. */
static bool flush(const Journal *journal, bool staged, GError **error)
{
    if (journal->items->rows->len > MAX_SINGLE_FLUSHES)
        return syncfs(journal->set->host) == 0 ||
               fail_errno(error, "cannot write to %s", journal->set->folder);
    FOR_EACH (const Item, item, journal->items->rows) {
        g_autofree char *temporary = item_temporary_path(journal, item);
        g_autofree char *folder = g_path_get_dirname(temporary);
        if (staged && !flush_path(journal, temporary))
            return item_fail(journal, item, error);
        if (item == item_step(journal, item) && !flush_path(journal, folder))
            return item_fail(journal, item, error);
    }
    return true;
}

/* They hold the old files of the steps that are done, and the new files of the others. */
static bool remove_temporaries(const Journal *journal, GError **error)
{
    FOR_EACH (const Item, item, journal->items->rows) {
        if (item != item_step(journal, item) || item_only_sets_mode(item))
            continue;
        g_autofree char *path = item_temporary_path(journal, item);
        const char *name;
        auto_fd dir = open_parent(journal->set->host, path, &name);
        if (dir >= 0 && !remove_tree(dir, name, error)) {
            g_prefix_error(error, "remove %s/%s yourself: ", journal->set->folder, path);
            return false;
        }
    }
    return true;
}

static bool record_item(const Journal *journal, const Item *item, GError **error)
{
    Baseline *baseline = journal->set->baseline;
    bool done = item_step(journal, item)->done;
    /* A rename there and back changes a file's ctime, and so does each hard link that comes or goes. */
    bool old_stays = !done || item->old.links > 1;
    if (item->old.mode && !S_ISDIR(item->old.mode) && old_stays && !item->conflict)
        baseline_note_touched(baseline, item->old.inode);
    if (S_ISREG(item->staged.mode) && item->staged.links > 1)
        baseline_note_touched(baseline, item->staged.inode);
    if (!done)
        return true;

    Stamp now;
    if (!stamp_read_path(journal->set->host, item_path(journal, item), &now, error))
        return false;
    /* If the host has already changed the new file, that must show as the host's change. */
    bool as_written = item_only_sets_mode(item) || stamp_same_but_ctime(&now, &item->staged);
    baseline_agree(baseline, item_path(journal, item), as_written ? &now : &item->staged, item->source_inode,
                   &item->version);
    return true;
}

/* File times move in ticks. After this, any change on the host has a later time than all that berth has
 * recorded. */
static void wait_for_next_tick(void)
{
    gint64 start = stamp_now();
    for (struct timespec now; clock_gettime(CLOCK_REALTIME_COARSE, &now) == 0; g_usleep(500))
        if (now.tv_sec * 1'000'000'000 + now.tv_nsec > start || stamp_now() < start)
            break;
}

/* Keeps the steps that are done, and drops the others. It can be interrupted and repeated. */
static bool conclude(const Journal *journal, GError **error)
{
    if (!flush(journal, false, error))
        return false;
    g_autoptr(GError) leftover = nullptr;
    bool clean = remove_temporaries(journal, &leftover);
    FOR_EACH (const Item, item, journal->items->rows)
        if (!record_item(journal, item, error))
            return false;
    if (!baseline_save(journal->set->baseline, error) || !journal_remove(journal, error))
        return false;
    if (!clean)
        g_propagate_error(error, g_steal_pointer(&leftover));
    return clean;
}

static bool stage_all(const GPtrArray *journals, int cancel_fd, GError **error)
{
    FOR_EACH (Journal, journal, journals) {
        /* Saved first for the temporary names, and again with what was put there. */
        if (!journal_save(journal, error) || !journal_stage(journal, cancel_fd, error))
            return false;
        if (!flush(journal, true, error) || !journal_save(journal, error))
            return false;
    }
    FOR_EACH (const Journal, journal, journals)
        if (!journal_check_host(journal, error))
            return false;
    return true;
}

static bool swap_all(const GPtrArray *journals, GError **error)
{
    FOR_EACH (Journal, journal, journals)
        if (!journal_swap(journal, false, error))
            return false;
    return true;
}

/* If this fails too, the journals stay, and the next command tries to finish the apply. */
static bool swap_all_back(const GPtrArray *journals, int shared_state, GError **error)
{
    FOR_EACH (Journal, journal, journals)
        if (!journal_swap_back(journal, error) || !flush(journal, false, error))
            return false;
    return table_remove(shared_state, COMMIT_FILE, error);
}

static bool conclude_all(const GPtrArray *journals, GError **error)
{
    bool all = true;
    FOR_EACH (const Journal, journal, journals)
        if (!conclude(journal, all ? error : nullptr))
            all = false;
    wait_for_next_tick();
    return all;
}

bool transaction_write(const GPtrArray *sets, int shared_state, int cancel_fd, GError **error)
{
    guint64 id = (guint64)g_random_int() << 32 | g_random_int() | 1;
    g_autoptr(GPtrArray) journals = g_ptr_array_new_with_free_func((GDestroyNotify)journal_free);
    FOR_EACH (const ChangeSet, set, sets)
        if (change_set_has_selection(set))
            g_ptr_array_add(journals, journal_new(set, id));
    if (journals->len == 0)
        return true;

    g_autoptr(GError) cause = nullptr;
    bool staged = stage_all(journals, cancel_fd, &cause);
    if (staged && save_commit(shared_state, id, &cause) && swap_all(journals, &cause)) {
        if (conclude_all(journals, error))
            return true;
        g_prefix_error(error, "the changes are applied, but: ");
        return false;
    }
    if (staged && !swap_all_back(journals, shared_state, error)) {
        g_prefix_error(error, "%s; only a part is applied, so run 'berth apply' again: ", cause->message);
        return false;
    }
    g_autoptr(GError) untidy = nullptr;
    bool tidy = conclude_all(journals, &untidy);
    return fail(error, cause->code, "nothing was applied: %s%s%s", cause->message, tidy ? "" : "; ",
                tidy ? "" : untidy->message);
}

bool transaction_recover(ChangeSet *set, int shared_state, char **outcome, GError **error)
{
    g_autoptr(Journal) journal = nullptr;
    guint64 committed;
    if (!journal_load(set, &journal, error))
        return false;
    if (!journal)
        return true;
    if (!load_commit(shared_state, &committed, error))
        return false;
    if (committed != journal_id(journal)) {
        *outcome = g_strdup_printf("an apply to %s was interrupted before it changed anything", set->folder);
        return conclude(journal, error);
    }
    /* Forward, because the host may have worked on the new files since, and going back would remove them. */
    g_autoptr(GError) skipped = nullptr;
    if (!journal_find_done(journal, error))
        return false;
    if (journal_swap(journal, true, &skipped))
        *outcome = g_strdup_printf("an interrupted apply to %s is now finished", set->folder);
    else
        *outcome = g_strdup_printf("an interrupted apply to %s is now finished, but for what 'berth diff' "
                                   "still shows: %s",
                                   set->folder, skipped->message);
    return conclude(journal, error);
}
