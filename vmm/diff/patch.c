/* libgit2 makes the hunks. The lines above them are written here, since it knows nothing of modes and links.
 */
#include "diff/patch.h"

#include <git2.h>

/* A side as git sees it. */
typedef struct {
    unsigned mode; /* 0 for no file */
    GBytes *content;
} Blob;

static Blob blob_of(const Side *side)
{
    if (S_ISLNK(side->mode))
        return (Blob){GIT_FILEMODE_LINK, side->content};
    if (S_ISREG(side->mode))
        return (Blob){side->mode & S_IXUSR ? GIT_FILEMODE_BLOB_EXECUTABLE : GIT_FILEMODE_BLOB, side->content};
    return (Blob){};
}

static const void *blob_data(const Blob *blob)
{
    const void *data = blob->content ? g_bytes_get_data(blob->content, nullptr) : nullptr;
    return data || !blob->mode ? data : "";
}

static gsize blob_size(const Blob *blob)
{
    return blob->content ? g_bytes_get_size(blob->content) : 0;
}

static char *blob_id(const Blob *blob)
{
    git_oid id = {0};
    if (blob->mode)
        git_odb_hash(&id, blob_data(blob), blob_size(blob), GIT_OBJECT_BLOB);
    return g_strdup(git_oid_tostr_s(&id));
}

static char *quote(const char *side, const char *name)
{
    g_autofree char *escaped = g_strescape(name, nullptr);
    return g_str_equal(escaped, name) ? g_strconcat(side, name, nullptr)
                                      : g_strconcat("\"", side, escaped, "\"", nullptr);
}

static bool append_hunks(Patch *patch, const Blob *old, const Blob *new, const char *file_lines,
                         GError **error)
{
    git_diff_options options;
    git_diff_options_init(&options, GIT_DIFF_OPTIONS_VERSION);
    options.flags = GIT_DIFF_SHOW_BINARY;
    git_patch *made = nullptr;
    git_buf text = {};
    gsize added = 0, removed = 0;
    bool done = git_patch_from_buffers(&made, blob_data(old), blob_size(old), "f", blob_data(new),
                                       blob_size(new), "f", &options) == 0 &&
                git_patch_to_buf(&text, made) == 0 &&
                git_patch_line_stats(nullptr, &added, &removed, made) == 0;
    if (done) {
        bool binary = (git_patch_get_delta(made)->flags & GIT_DIFF_FLAG_BINARY) != 0;
        const char *body = strstr(text.ptr, binary ? "\nGIT binary patch" : "\n@@ ");
        g_string_append(patch->text, body && !binary ? file_lines : "");
        if (body)
            g_string_append_len(patch->text, body + 1, text.ptr + text.size - body - 1);
        patch->added += added;
        patch->removed += removed;
        patch->binary |= binary;
    }
    git_buf_dispose(&text);
    git_patch_free(made);
    return done || fail(error, BERTH_ERROR_FAILED, "cannot make a patch: %s", git_error_last()->message);
}

static bool append_patch(Patch *patch, const Blob *old, const Blob *new, const char *name, GError **error)
{
    bool same_content = old->content && new->content && g_bytes_equal(old->content, new->content);
    if (old->mode == new->mode && (!old->mode || same_content))
        return true;
    g_autofree char *from = quote("a/", name);
    g_autofree char *to = quote("b/", name);
    g_string_append_printf(patch->text, "diff --git %s %s\n", from, to);
    if (!old->mode || !new->mode)
        g_string_append_printf(patch->text, "%s file mode %o\n", old->mode ? "deleted" : "new",
                               old->mode | new->mode);
    else if (old->mode != new->mode)
        g_string_append_printf(patch->text, "old mode %o\nnew mode %o\n", old->mode, new->mode);
    if (same_content)
        return true;
    const char *old_name = old->mode ? from : "/dev/null", *new_name = new->mode ? to : "/dev/null";
    if ((old->mode && !old->content) || (new->mode && !new->content)) {
        patch->binary = true;
        g_string_append_printf(patch->text, "Binary files %s and %s differ\n", old_name, new_name);
        return true;
    }
    g_autofree char *old_id = blob_id(old);
    g_autofree char *new_id = blob_id(new);
    g_string_append_printf(patch->text, old->mode == new->mode ? "index %s..%s %o\n" : "index %s..%s\n",
                           old_id, new_id, old->mode);
    /* A tab ends a name with spaces, for patch(1). */
    g_autofree char *file_lines =
        g_strdup_printf("--- %s%s\n+++ %s%s\n", old_name, strchr(old_name, ' ') ? "\t" : "", new_name,
                        strchr(new_name, ' ') ? "\t" : "");
    return append_hunks(patch, old, new, file_lines, error);
}

bool patch_add_change(Patch *patch, const Side *old, const Side *new, const char *name, GError **error)
{
    Blob before = blob_of(old), after = blob_of(new), none = {};
    bool type_changes = before.mode && after.mode && S_ISLNK(old->mode) != S_ISLNK(new->mode);
    if (!type_changes)
        return append_patch(patch, &before, &after, name, error);
    /* git knows that only as a deletion and an addition. */
    if (!append_patch(patch, &before, &none, name, error))
        return false;
    return append_patch(patch, &none, &after, name, error);
}
