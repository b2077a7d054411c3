#include "changes/review.h"

#define JOURNAL_TYPE "a(ayxx)"

void journal_put(Review *review, const char *path, JournalEntry entry)
{
    g_hash_table_insert(review->journal, g_strdup(path), g_memdup2(&entry, sizeof entry));
}

/* Without it, applied files show as changes again or as conflicts, and nothing is lost. */
void journal_load(Review *review)
{
    g_autofree char *file = path_through_fd(review->folder, REVIEW_JOURNAL);
    g_autoptr(GVariant) stored = variant_load(file, JOURNAL_TYPE);
    GVariantIter iter;
    const char *path;
    g_variant_iter_init(&iter, stored);
    for (JournalEntry entry; g_variant_iter_next(&iter, "(^&ayxx)", &path, &entry.applied, &entry.host);)
        journal_put(review, path, entry);
}

static void add_entry(gpointer path, gpointer value, gpointer builder)
{
    const JournalEntry *entry = value;
    g_variant_builder_add(builder, "(^ayxx)", path, entry->applied, entry->host);
}

bool journal_save(const Review *review, GError **error)
{
    g_autofree char *file = path_through_fd(review->folder, REVIEW_JOURNAL);
    GVariantBuilder builder = G_VARIANT_BUILDER_INIT(G_VARIANT_TYPE(JOURNAL_TYPE));
    g_hash_table_foreach(review->journal, add_entry, &builder);
    return variant_save(file, g_variant_builder_end(&builder), error);
}
