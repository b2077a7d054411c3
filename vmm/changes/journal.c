#include "changes/journal.h"

typedef struct {
    guint64 id;
} Header;

static Journal *journal_new_empty(const ChangeSet *set)
{
    Journal *journal = g_new(Journal, 1);
    *journal = (Journal){set, table_new(sizeof(Header), sizeof(Item))};
    return journal;
}

void journal_free(Journal *journal)
{
    table_free(journal->items);
    g_free(journal);
}

Journal *journal_new(const ChangeSet *set, guint64 id)
{
    Journal *journal = journal_new_empty(set);
    ((Header *)journal->items->header)->id = id;
    FOR_EACH (const Change, change, set->changes) {
        if (!change->selected)
            continue;
        guint32 index = journal->items->rows->len;
        *(Item *)table_get(journal->items, change->path) = (Item){
            .old = change->old,
            .source_inode = change->new.inode,
            .version = {.mode = change->new.mode},
            .step = index,
            .conflict = change->conflict,
        };
    }
    FOR_EACH (const Change, change, set->changes) {
        const Change *top = change;
        while (top->parent && top->parent->selected)
            top = top->parent;
        Item *item = table_find(journal->items, change->path);
        if (item)
            item->step = ((const Item *)table_find(journal->items, top->path))->step;
    }
    return journal;
}

bool journal_load(const ChangeSet *set, Journal **journal, GError **error)
{
    g_autoptr(Journal) loaded = journal_new_empty(set);
    bool found;
    if (!table_load(loaded->items, set->state, JOURNAL_FILE, &found, error))
        return false;
    FOR_EACH (const Item, item, loaded->items->rows)
        if (item->step >= loaded->items->rows->len)
            return fail(error, BERTH_ERROR_FAILED, "the journal of an apply to %s is damaged", set->folder);
    *journal = found ? g_steal_pointer(&loaded) : nullptr;
    return true;
}

bool journal_save(const Journal *journal, GError **error)
{
    return table_save(journal->items, journal->set->state, JOURNAL_FILE, error);
}

bool journal_remove(const Journal *journal, GError **error)
{
    return table_remove(journal->set->state, JOURNAL_FILE, error);
}

guint64 journal_id(const Journal *journal)
{
    return ((const Header *)journal->items->header)->id;
}

const char *item_path(const Journal *journal, const Item *item)
{
    return table_path(journal->items, item);
}

Item *item_step(const Journal *journal, const Item *item)
{
    return journal->items->rows->pdata[item->step];
}

char *item_temporary_path(const Journal *journal, const Item *item)
{
    const char *top = item_path(journal, item_step(journal, item));
    const char *slash = strrchr(top, '/');
    int folder_length = slash ? (int)(slash + 1 - top) : 0;
    const char *rest = item_path(journal, item) + strlen(top);
    return g_strdup_printf("%.*s" TEMPORARY_PREFIX "%016lx-%u%s", folder_length, top, journal_id(journal),
                           item->step, rest);
}

bool item_only_sets_mode(const Item *item)
{
    return S_ISDIR(item->old.mode) && S_ISDIR(item->version.mode);
}

bool item_fail(const Journal *journal, const Item *item, GError **error)
{
    return fail_errno(error, "cannot write %s/%s", journal->set->folder, item_path(journal, item));
}
