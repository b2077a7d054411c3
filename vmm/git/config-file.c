#include "git/config-file.h"

#include "util/values.h"

#include <pwd.h>

#define BYTE_ORDER_MARK "\xef\xbb\xbf"

/* Each key repeats its section's name, so a long name with many short lines under it could fill the memory.
 */
static constexpr gsize KEY_BYTES_PER_BYTE = 64;

typedef struct {
    const char *text;
    gsize size;
    gsize next, last; /* where the next character starts, and where the last one did */
} Reader;

/* CRLF and the end of the text both read as a newline. */
static char take(Reader *reader)
{
    reader->last = reader->next;
    if (reader->next == reader->size)
        return '\n';
    char c = reader->text[reader->next++];
    if (c == '\r' && reader->next < reader->size && reader->text[reader->next] == '\n')
        return reader->text[reader->next++];
    return c;
}

static bool is_blank(char c)
{
    return c == ' ' || c == '\t' || c == '\r';
}

static bool is_name_character(char c)
{
    return g_ascii_isalnum(c) || c == '-';
}

static void skip_line(Reader *reader)
{
    while (take(reader) != '\n')
        continue;
}

/* What follows the first blank in [section "subsection"]. */
static bool read_subsection(Reader *reader, GString *section)
{
    char c = take(reader);
    while (is_blank(c))
        c = take(reader);
    if (c != '"')
        return false;
    g_string_append_c(section, '.');
    while ((c = take(reader)) != '"') {
        if (c == '\\')
            c = take(reader);
        if (c == '\n')
            return false;
        g_string_append_c(section, c);
    }
    return take(reader) == ']';
}

/* What follows the "[". `section` becomes the start of each key under the header. */
static bool read_header(Reader *reader, GString *section)
{
    g_string_truncate(section, 0);
    char c = take(reader);
    for (; is_name_character(c) || c == '.'; c = take(reader))
        g_string_append_c(section, g_ascii_tolower(c));
    bool closed = is_blank(c) ? read_subsection(reader, section) : c == ']' && section->len > 0;
    g_string_append_c(section, '.');
    return closed;
}

/* What follows a backslash. Before a newline, it only continues the line. */
static bool read_escape(Reader *reader, GString *value)
{
    static const char written[] = "tbn\\\"";
    static const char meant[] = "\t\b\n\\\"";
    char c = take(reader);
    const char *known = c ? strchr(written, c) : nullptr;
    if (known)
        g_string_append_c(value, meant[known - written]);
    return known || c == '\n';
}

/* What follows the "=", with the end of its line. */
static bool read_value(Reader *reader, GString *value)
{
    bool quoted = false;
    gsize without_last_blanks = 0;
    for (char c = take(reader); c != '\n'; c = take(reader)) {
        if (!quoted && (c == '#' || c == ';')) {
            skip_line(reader);
            break;
        }
        if (!quoted && is_blank(c)) {
            if (value->len > 0)
                g_string_append_c(value, c);
            continue;
        }
        if (c == '"')
            quoted = !quoted;
        else if (c != '\\')
            g_string_append_c(value, c);
        else if (!read_escape(reader, value))
            return false;
        without_last_blanks = value->len;
    }
    g_string_truncate(value, without_last_blanks);
    return !quoted;
}

static void setting_free(gpointer data)
{
    GitSetting *setting = data;
    g_free(setting->key);
    g_free(setting->value);
    g_free(setting);
}

/* A setting that has its lines to itself takes them whole. Any other leaves the newline for what precedes it.
 */
static void set_extent(GitSetting *setting, const Reader *reader, gsize start)
{
    while (start > 0 && is_blank(reader->text[start - 1]))
        start--;
    setting->start = start;
    setting->end = start > 0 && reader->text[start - 1] == '\n' ? reader->next : reader->last;
}

/* `c` is the first letter of the name, just taken. As in git, a NUL byte ends a key or a value. */
static GitSetting *read_setting(Reader *reader, char c, const GString *section)
{
    gsize start = reader->last;
    g_autoptr(GString) key = g_string_new_len(section->str, (gssize)section->len);
    for (; is_name_character(c); c = take(reader))
        g_string_append_c(key, g_ascii_tolower(c));
    while (c == ' ' || c == '\t')
        c = take(reader);
    g_autoptr(GString) value = c == '=' ? g_string_new(nullptr) : nullptr;
    if (value ? !read_value(reader, value) : c != '\n')
        return nullptr;
    GitSetting *setting = g_new(GitSetting, 1);
    setting->key = g_strdup(key->str);
    setting->value = value ? g_strdup(value->str) : nullptr;
    set_extent(setting, reader, start);
    return setting;
}

/* Returns how much of the text was understood. */
static gsize read_settings(Reader *reader, GPtrArray *settings)
{
    g_autoptr(GString) section = g_string_new(nullptr);
    guint64 key_bytes = 0;
    while (reader->next < reader->size) {
        gsize start = reader->next;
        char c = take(reader);
        if (c == '#' || c == ';') {
            skip_line(reader);
        } else if (c == '[') {
            if (!read_header(reader, section))
                return start;
        } else if (g_ascii_isalpha(c)) {
            key_bytes += section->len;
            if (key_bytes > MIB + KEY_BYTES_PER_BYTE * reader->size)
                return start;
            GitSetting *setting = read_setting(reader, c, section);
            if (!setting)
                return start;
            g_ptr_array_add(settings, setting);
        } else if (!is_blank(c) && c != '\n') {
            return start;
        }
    }
    return reader->size;
}

GPtrArray *git_config_parse(const char *text, gsize size)
{
    GPtrArray *settings = g_ptr_array_new_with_free_func(setting_free);
    Reader reader = {text, size};
    if (size >= strlen(BYTE_ORDER_MARK) && memcmp(text, BYTE_ORDER_MARK, strlen(BYTE_ORDER_MARK)) == 0)
        reader.next = strlen(BYTE_ORDER_MARK);
    gsize understood = read_settings(&reader, settings);
    if (understood < size) {
        GitSetting *rest = g_new(GitSetting, 1);
        *rest = (GitSetting){g_strdup(""), g_strndup(text + understood, size - understood), understood, size};
        g_ptr_array_add(settings, rest);
    }
    return settings;
}

/* `path` is what follows the "~". */
static char *in_home_folder(const char *path)
{
    const char *rest = strchrnul(path, '/');
    if (rest == path)
        return g_strconcat(g_get_home_dir(), rest, nullptr);
    g_autofree char *user = g_strndup(path, (gsize)(rest - path));
    char buffer[4096];
    struct passwd entry;
    struct passwd *found = nullptr;
    if (getpwnam_r(user, &entry, buffer, sizeof buffer, &found) != 0 || !found)
        return nullptr;
    return g_strconcat(found->pw_dir, rest, nullptr);
}

char *git_config_path(const char *value, const char *base)
{
    if (value && g_str_has_prefix(value, ":(optional)"))
        value += strlen(":(optional)");
    if (!value || !*value)
        return nullptr;
    if (*value == '~')
        return in_home_folder(value + 1);
    if (g_str_has_prefix(value, "%(prefix)/")) {
        value += strlen("%(prefix)/");
        base = "/usr";
    }
    if (*value == '/')
        return g_strdup(value);
    return base ? g_build_filename(base, value, nullptr) : nullptr;
}

/* Whether `variable` is set. An empty one names no file. */
static bool add_named_file(GPtrArray *files, const char *variable)
{
    const char *path = g_getenv(variable);
    if (path && *path)
        g_ptr_array_add(files, g_canonicalize_filename(path, nullptr));
    return path != nullptr;
}

GPtrArray *git_user_config_files(void)
{
    GPtrArray *files = strings_new();
    const char *no_system = g_getenv("GIT_CONFIG_NOSYSTEM");
    bool skip_system = false;
    if (no_system)
        (void)parse_boolean(no_system, &skip_system, nullptr);
    if (!skip_system && !add_named_file(files, "GIT_CONFIG_SYSTEM"))
        strings_add(files, "/etc/gitconfig", nullptr);
    if (add_named_file(files, "GIT_CONFIG_GLOBAL"))
        return files;
    g_ptr_array_add(files, g_build_filename(g_get_user_config_dir(), "git/config", nullptr));
    g_ptr_array_add(files, g_build_filename(g_get_home_dir(), ".gitconfig", nullptr));
    return files;
}
