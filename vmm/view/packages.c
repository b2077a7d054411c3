#include "view/packages.h"

#include "util/tools.h"

#include <glob.h>

static constexpr gsize MD5_LENGTH = 32;
static constexpr gsize SHA256_LENGTH = 64;

const char *const package_databases[] = {
    "/var/lib/dpkg/status",
    "/var/lib/pacman/local",
    "/var/lib/rpm/rpmdb.sqlite",
    "/var/lib/rpm/Packages.db",
    nullptr,
};

/*
 * Text files with the digests of what packages hold. ucf's list is not among them, because it also has files
 * that were made from an admin's answers, such as a database's password.
 */
static const char *const digest_lists[] = {
    "/var/lib/dpkg/status",
    "/var/lib/dpkg/info/*.md5sums",
    "/var/lib/pacman/local/*/files",
};

/* In each of the formats a digest is a word of its own. */
static void remove_named_in(char *text, GHashTable *digests)
{
    char *rest;
    for (char *word = strtok_r(text, " \t\n", &rest); word; word = strtok_r(nullptr, " \t\n", &rest)) {
        gsize length = strlen(word);
        if (length == MD5_LENGTH || length == SHA256_LENGTH)
            g_hash_table_remove(digests, word);
    }
}

static void remove_listed(const char *root, const char *pattern, GHashTable *digests)
{
    g_autofree char *whole = g_strconcat(root, pattern, nullptr);
    glob_t found = {};
    if (glob(whole, GLOB_NOSORT, nullptr, &found) != 0)
        return;
    for (char **path = found.gl_pathv; *path; path++) {
        g_autofree char *text = nullptr;
        if (g_file_get_contents(*path, &text, nullptr, nullptr))
            remove_named_in(text, digests);
    }
    globfree(&found);
}

/* rpm's database has no format that others may read. */
static void remove_known_to_rpm(const char *root, GHashTable *digests)
{
    g_autofree char *database = g_strconcat(root, "/var/lib/rpm", nullptr);
    if (!g_file_test(database, G_FILE_TEST_IS_DIR))
        return;
    const char *argv[] = {
        "/usr/bin/rpm", "--dbpath",      database,        "--query",           "--all",
        "--nodigest",   "--nosignature", "--queryformat", "[%{FILEDIGESTS} ]", nullptr,
    };
    g_autofree char *text = tool_output(argv, false);
    if (text)
        remove_named_in(text, digests);
}

void packages_remove_shipped(const char *root, GHashTable *digests)
{
    for (gsize i = 0; i < G_N_ELEMENTS(digest_lists); i++)
        remove_listed(root, digest_lists[i], digests);
    remove_known_to_rpm(root, digests);
}
