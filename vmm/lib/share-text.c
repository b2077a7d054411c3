/* Reads SRC[:DST][:MODE], and the paths in it, as people type them. */
#include "lib/options.h"

#include "util/values.h"

/* NOLINTBEGIN(readability-redundant-casting): without the casts, GCC warns that the enums differ. */
static_assert((int)BERTH_MODE_RO == SHARE_RO && (int)BERTH_MODE_RW == SHARE_RW &&
              (int)BERTH_MODE_NODELETE == SHARE_NODELETE && (int)BERTH_MODE_REVIEW == SHARE_REVIEW);
/* NOLINTEND(readability-redundant-casting) */

char *resolve_host_path(const char *text)
{
    /* A folder that is really named "~" comes first. */
    char *real = path_resolve(text);
    if (real)
        return real;
    g_autofree char *expanded = expand_home(text, g_get_home_dir());
    return path_resolve(expanded);
}

char *target_parse(const char *text, GError **error)
{
    g_autofree char *path = expand_home(text, SANDBOX_HOME);
    /* Through "/.", because POSIX lets a leading "//" mean something else and GLib keeps it. */
    g_autofree char *rooted = g_strconcat("/.", path, nullptr);
    if (*path == '/')
        return g_canonicalize_filename(rooted, "/");
    g_set_error(error, BERTH_ERROR, BERTH_ERROR_INVALID, "'%s' is not an absolute path inside the sandbox",
                text);
    return nullptr;
}

/* A path may itself hold colons, so SRC is the longest start that exists. */
static Share *split_source(char *text, ShareMode mode, GError **error)
{
    char *destination = nullptr;
    g_autofree char *source = resolve_host_path(text);
    int cause = errno;
    for (char *colon = text + strlen(text); !source && colon-- > text;) {
        if (*colon != ':')
            continue;
        g_autofree char *start = g_strndup(text, (gsize)(colon - text));
        source = resolve_host_path(start);
        destination = colon + 1;
    }
    if (!source) {
        g_set_error(error, BERTH_ERROR, BERTH_ERROR_NOT_FOUND,
                    "cannot share %.*s: %s; check the path, or create it",
                    (int)(destination ? (gsize)(destination - 1 - text) : strlen(text)), text,
                    strerrordesc_np(cause));
        return nullptr;
    }
    const char *last_colon = destination ? strrchr(destination - 1, ':') : nullptr;
    /* A mistyped "ro" must not become the end of a writable share's name. */
    if (last_colon && !last_colon[strspn(last_colon, ":,-= " G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS)]) {
        g_set_error(error, BERTH_ERROR, BERTH_ERROR_INVALID,
                    "'%s' is neither a mode (rw, ro, nodelete, review) nor an absolute path", last_colon + 1);
        return nullptr;
    }
    g_autofree char *target = destination ? target_parse(destination, error) : g_strdup(source);
    if (!target)
        return nullptr;
    return share_new(source, target, mode);
}

static bool check_kind(const char *source, GError **error)
{
    struct stat status;
    if (stat(source, &status) < 0)
        return fail_errno(error, "cannot share %s", source);
    if (!S_ISDIR(status.st_mode) && !S_ISREG(status.st_mode))
        return fail(error, BERTH_ERROR_INVALID,
                    "%s is a socket, pipe or device; only folders and files can be shared", source);
    return true;
}

Share *share_parse(const char *text, GError **error)
{
    g_autofree char *rest = g_strdup(text);
    char *colon = strrchr(rest, ':');
    guint mode = SHARE_RW;
    if (colon && parse_choice(colon + 1, share_mode_names, &mode, nullptr))
        *colon = '\0';
    g_autoptr(Share) share = split_source(rest, mode, error);
    if (!share || !check_kind(share->source, error))
        return nullptr;
    return g_steal_pointer(&share);
}

Share *share_resolve(const char *source, const char *target, ShareMode mode, GError **error)
{
    g_autofree char *real = path_resolve(source);
    if (!real) {
        g_set_error(error, BERTH_ERROR, BERTH_ERROR_NOT_FOUND,
                    "cannot share %s: %s; check the path, or create it", source, strerrordesc_np(errno));
        return nullptr;
    }
    g_autofree char *inside = target_parse(target, error);
    if (!inside || !check_kind(real, error))
        return nullptr;
    return share_new(real, inside, mode);
}

gboolean berth_share_parse(const char *share, char **source, char **target, BerthMode *mode, GError **error)
{
    g_autoptr(Share) parsed = share_parse(share, error);
    if (!parsed)
        return false;
    *source = g_steal_pointer(&parsed->source);
    *target = g_steal_pointer(&parsed->target);
    *mode = (BerthMode)parsed->mode;
    return true;
}
