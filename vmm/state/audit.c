/* Written without json-glib, which would load GIO into every keeper and double its start-up time. */
#include "state/audit.h"

#include <sys/file.h>
#include <time.h>

static constexpr gsize MAX_VALUE_LENGTH = 4096;
static constexpr gsize MAX_LINE_LENGTH = (gsize)64 * 1024;

static void append_quoted(GString *line, const char *value)
{
    gsize length = strnlen(value, MAX_VALUE_LENGTH);
    append_json_string(line, value, length);
    if (value[length])
        g_string_insert(line, (gssize)line->len - 1, "[cut]");
}

GString *audit_begin(const char *event)
{
    gint64 now = g_get_real_time();
    time_t seconds = now / G_USEC_PER_SEC;
    struct tm parts;
    char stamp[32];
    strftime(stamp, sizeof stamp, "%FT%T", gmtime_r(&seconds, &parts));
    GString *line = g_string_sized_new(256);
    g_string_printf(line, "{\"time\":\"%s.%03dZ\",\"event\":\"%s\"", stamp, (int)(now / 1000 % 1000), event);
    return line;
}

void audit_text(GString *line, const char *key, const char *value)
{
    g_string_append_printf(line, ",\"%s\":", key);
    append_quoted(line, value);
}

void audit_list(GString *line, const char *key, const GPtrArray *values)
{
    g_string_append_printf(line, ",\"%s\":[", key);
    for (guint i = 0; i < values->len; i++) {
        bool full = line->len > MAX_LINE_LENGTH;
        g_string_append(line, i ? "," : "");
        append_quoted(line, full ? "[cut]" : values->pdata[i]);
        if (full)
            break;
    }
    g_string_append_c(line, ']');
}

void audit_number(GString *line, const char *key, gint64 value)
{
    g_string_append_printf(line, ",\"%s\":%" G_GINT64_FORMAT, key, value);
}

/* Makes the log's folder if that is missing. Sets errno. */
static int open_log(const char *path)
{
    constexpr int flags = O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC;
    int fd = open(path, flags, 0600);
    if (fd >= 0 || errno != ENOENT)
        return fd;
    g_autofree char *folder = g_path_get_dirname(path);
    if (g_mkdir_with_parents(folder, 0700) < 0)
        return -1;
    return open(path, flags, 0600);
}

/* Several keepers share the log of throwaway workspaces, and only one of them may move it aside. */
static void rotate(int fd, const char *path)
{
    struct stat opened, named;
    if (flock(fd, LOCK_EX | LOCK_NB) < 0)
        return;
    if (fstat(fd, &opened) < 0 || stat(path, &named) < 0 || !is_same_file(&opened, &named))
        return;
    g_autofree char *aside = g_strconcat(path, AUDIT_OLDER_SUFFIX, nullptr);
    /* No line is lost if this fails, and the next one tries again. */
    (void)rename(path, aside);
}

bool audit_write(GString *line, const char *path, GError **error)
{
    g_autoptr(GString) whole = g_string_append(line, "}\n");
    auto_fd fd = open_log(path);
    if (fd < 0 || !write_all(fd, whole->str, whole->len))
        return fail_errno(error, "cannot write the audit log %s (XDG_STATE_HOME chooses another folder)",
                          path);
    if (lseek(fd, 0, SEEK_CUR) > AUDIT_FILE_LIMIT)
        rotate(fd, path);
    return true;
}
