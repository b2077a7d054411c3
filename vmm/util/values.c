#include "util/values.h"

static constexpr gsize MAX_TEXT_FILE = MIB;
static constexpr int MAX_COUNT = 1'000'000;
static constexpr double MAX_QUANTITY = 1e15;

typedef struct {
    const char *names; /* each between spaces */
    double factor;
} Unit;

static bool parse_quantity(const char *text, const Unit *units, guint64 *value)
{
    g_autofree char *digits = g_strndup(text, strspn(text, G_CSET_DIGITS "."));
    char *end;
    double number = g_ascii_strtod(digits, &end);
    g_autofree char *lowered = g_ascii_strdown(text + strlen(digits), -1);
    g_autofree char *unit = g_strdup_printf(" %s ", g_strstrip(lowered));
    for (; !*end && units->names; units++) {
        double result = number * units->factor;
        if (strstr(units->names, unit) && result >= 1 && result <= MAX_QUANTITY) {
            *value = (guint64)result;
            return true;
        }
    }
    return false;
}

bool parse_size(const char *text, guint64 *bytes, GError **error)
{
    static const Unit units[] = {
        {" k kb ki kib ", 0x1p10},
        {" m mb mi mib ", 0x1p20},
        {" g gb gi gib ", 0x1p30},
        {" t tb ti tib ", 0x1p40},
        {},
    };
    if (parse_quantity(text, units, bytes))
        return true;
    return fail(error, BERTH_ERROR_INVALID,
                "'%s' is not a size; write a number and a unit, such as 512M or 2G", text);
}

bool parse_duration(const char *text, guint64 *milliseconds, GError **error)
{
    static const Unit units[] = {{" ms ", 1},     {"  s sec ", 1e3}, {" m min ", 60e3},
                                 {" h ", 3600e3}, {" d ", 86400e3},  {}};
    guint64 value;
    if (!parse_quantity(text, units, &value) || value > G_MAXUINT)
        return fail(error, BERTH_ERROR_INVALID,
                    "'%s' is not a duration from 1ms to 49d; write one such as 30s, 5m or 2h", text);
    *milliseconds = value;
    return true;
}

bool parse_count(const char *text, guint *count, GError **error)
{
    guint64 value;
    if (!g_ascii_string_to_unsigned(text, 10, 1, MAX_COUNT, &value, nullptr))
        return fail(error, BERTH_ERROR_INVALID, "'%s' is not a whole number from 1 to %d", text, MAX_COUNT);
    *count = (guint)value;
    return true;
}

bool parse_port_pair(const char *text, guint *host_port, guint *port, GError **error)
{
    /* Docker's longer forms, where they say what berth does anyway. */
    bool has_address = g_str_has_prefix(text, "127.0.0.1:") || g_str_has_prefix(text, "localhost:");
    g_autofree char *ports =
        g_strdup(has_address && strchr(text, ':') != strrchr(text, ':') ? strchr(text, ':') + 1 : text);
    if (g_str_has_suffix(ports, "/tcp"))
        *strrchr(ports, '/') = '\0';
    g_autofree char *first = g_strndup(ports, strcspn(ports, ":"));
    const char *second = strchr(ports, ':') ? strchr(ports, ':') + 1 : ports;
    guint outer, inner;
    if (!parse_count(first, &outer, nullptr) || !parse_count(second, &inner, nullptr) ||
        MAX(outer, inner) > G_MAXUINT16)
        return fail(error, BERTH_ERROR_INVALID,
                    "'%s' is not HOSTPORT:PORT, such as 8080:3000; the host's end is always 127.0.0.1", text);
    *host_port = outer;
    *port = inner;
    return true;
}

bool parse_boolean(const char *text, bool *value, GError **error)
{
    static const char *const names[] = {"false", "true", "no", "yes", "off", "on", "0", "1", nullptr};
    guint index;
    if (!parse_choice(text, names, &index, nullptr))
        return fail(error, BERTH_ERROR_INVALID, "'%s' is neither true nor false", text);
    *value = index % 2 == 1;
    return true;
}

bool parse_choice(const char *text, const char *const *names, guint *index, GError **error)
{
    for (guint i = 0; names[i]; i++) {
        if (*text && g_ascii_strcasecmp(text, names[i]) == 0) {
            *index = i;
            return true;
        }
    }
    g_autofree char *list = g_strjoinv(", ", (char **)names + (*names[0] ? 0 : 1));
    return fail(error, BERTH_ERROR_INVALID, "'%s' is not one of %s", text, list);
}

char *format_size(guint64 bytes)
{
    bool whole_gib = bytes % (1024 * MIB) == 0;
    return g_strdup_printf("%" G_GUINT64_FORMAT "%c", bytes / MIB / (whole_gib ? 1024 : 1),
                           whole_gib ? 'G' : 'M');
}

char *shell_word(const char *text)
{
    bool plain = *text && !text[strspn(text, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "/._-+@:=,")];
    return plain ? g_strdup(text) : g_shell_quote(text);
}

char *expand_home(const char *path, const char *home)
{
    return path_below(path, "~") ? g_strconcat(home, path + 1, nullptr) : g_strdup(path);
}

static char *plain_lines(const char *text)
{
    g_auto(GStrv) lines = g_strsplit(text + (g_str_has_prefix(text, "\xef\xbb\xbf") ? 3 : 0), "\r\n", -1);
    return g_strdelimit(g_strjoinv("\n", lines), "\r", '\n');
}

/* Not g_file_get_contents(), which would read /dev/zero without end. */
static bool read_up_to_limit(const char *path, GString *text)
{
    auto_fd fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return false;
    while (text->len <= MAX_TEXT_FILE) {
        char chunk[4096];
        ssize_t count = TEMP_FAILURE_RETRY(read(fd, chunk, sizeof chunk));
        if (count <= 0)
            return count == 0;
        g_string_append_len(text, chunk, count);
    }
    return true;
}

char *read_text_file(const char *path, GError **error)
{
    g_autoptr(GString) text = g_string_new(nullptr);
    if (!read_up_to_limit(path, text)) {
        int cause = errno;
        g_set_error(error, G_FILE_ERROR, g_file_error_from_errno(cause), "cannot read %s: %s", path,
                    strerrordesc_np(cause));
        return nullptr;
    }
    if (text->len > MAX_TEXT_FILE) {
        g_set_error(error, BERTH_ERROR, BERTH_ERROR_INVALID, "%s is larger than 1 MiB", path);
        return nullptr;
    }
    if (strlen(text->str) != text->len) {
        g_set_error(error, BERTH_ERROR, BERTH_ERROR_INVALID,
                    "%s holds NUL bytes, as UTF-16 does; save it as UTF-8", path);
        return nullptr;
    }
    return plain_lines(text->str);
}

bool wants_colour(int fd)
{
    const char *no_colour = g_getenv("NO_COLOR");
    return isatty(fd) && !(no_colour && *no_colour) && g_strcmp0(g_getenv("TERM"), "dumb") != 0;
}

const char *const share_mode_names[] = {"ro", "rw", "nodelete", "review", nullptr};
