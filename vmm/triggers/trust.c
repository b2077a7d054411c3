#include "triggers/trust.h"

struct Trust {
    GHashTable *known;
    GPtrArray *added;
};

Trust *trust_new(void)
{
    Trust *trust = g_new(Trust, 1);
    *trust = (Trust){g_hash_table_new_full(g_str_hash, g_str_equal, g_free, nullptr), strings_new()};
    return trust;
}

void trust_free(Trust *trust)
{
    g_hash_table_unref(trust->known);
    g_ptr_array_unref(trust->added);
    g_free(trust);
}

void trust_clear(Trust *trust)
{
    g_hash_table_remove_all(trust->known);
    g_ptr_array_set_size(trust->added, 0);
}

bool trust_has(const Trust *trust, const char *fingerprint)
{
    return g_hash_table_contains(trust->known, fingerprint);
}

void trust_add(Trust *trust, const char *fingerprint)
{
    if (!trust_has(trust, fingerprint))
        strings_add(trust->added, fingerprint, nullptr);
}

void trust_commit(Trust *trust)
{
    while (trust->added->len > 0)
        g_hash_table_add(trust->known, g_ptr_array_steal_index(trust->added, trust->added->len - 1));
}

void trust_remove(Trust *trust, const char *fingerprint)
{
    g_hash_table_remove(trust->known, fingerprint);
}

guint trust_count(const Trust *trust)
{
    return g_hash_table_size(trust->known);
}

GPtrArray *trust_list(const Trust *trust, const char *prefix)
{
    GPtrArray *list = strings_new();
    GHashTableIter iter;
    g_hash_table_iter_init(&iter, trust->known);
    for (gpointer fingerprint; g_hash_table_iter_next(&iter, &fingerprint, nullptr);)
        if (g_str_has_prefix(fingerprint, prefix))
            strings_add(list, (char *)fingerprint + strlen(prefix), nullptr);
    return list;
}
