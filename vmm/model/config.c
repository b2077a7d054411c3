#include "model/config.h"

#include "util/values.h"

#define BLANKS " \t"

static const RecordType entry_type = {
    sizeof(ConfigEntry),
    (const Field[]){
        FIELD(ConfigEntry, group),
        FIELD(ConfigEntry, key),
        FIELD(ConfigEntry, value),
        FIELD(ConfigEntry, origin),
        FIELD(ConfigEntry, line),
        {},
    },
};

static const RecordType item_type = {
    sizeof(ConfigItem),
    (const Field[]){
        FIELD(ConfigItem, text),
        FIELD(ConfigItem, quote),
        FIELD(ConfigItem, only_value_is_quoted),
        FIELD(ConfigItem, key),
        FIELD(ConfigItem, origin),
        {},
    },
};

/* Lines. */

/* An invisible character, or another encoding, would make a name that matches no file. */
static bool check_characters(const char *line, GError **error)
{
    if (!g_utf8_validate(line, -1, nullptr))
        return fail(error, BERTH_ERROR_INVALID, "this is not UTF-8; save the file as UTF-8");
    for (const char *next = line; *next; next = g_utf8_next_char(next)) {
        gunichar c = g_utf8_get_char(next);
        /* Joiners and wide spaces belong inside emoji and the words of other scripts. */
        bool inside_word = next > line && (guchar)next[-1] >= 0x80 && (guchar)*g_utf8_next_char(next) >= 0x80;
        if (inside_word && c > 0xa0)
            continue;
        if (c >= 0x80 && g_unichar_isspace(c))
            return fail(error, BERTH_ERROR_INVALID,
                        "there is a no-break space or another special one (U+%04X); type a plain one", c);
        if (c != '\t' && (g_unichar_iscntrl(c) || g_unichar_type(c) == G_UNICODE_FORMAT))
            return fail(error, BERTH_ERROR_INVALID, "there is an invisible character (U+%04X); remove it", c);
    }
    return true;
}

/* With one space between its words and no quotes, so that [preset  "go"] is the group "preset go". */
static char *parse_group(const char *line, GError **error)
{
    gsize length = strcspn(line + 1, "[]");
    if (!g_str_equal(line + 1 + length, "]")) {
        g_set_error(error, BERTH_ERROR, BERTH_ERROR_INVALID,
                    "write a group as [NAME], with nothing after it");
        return nullptr;
    }
    g_autofree char *name = g_strndup(line + 1, length);
    g_auto(GStrv) words = g_strsplit_set(name, BLANKS "\"'", -1);
    GString *group = g_string_new(nullptr);
    for (char **word = words; *word; word++)
        if (**word)
            g_string_append_printf(group, "%s%s", group->len ? " " : "", *word);
    return g_string_free(group, false);
}

/* No error repeats the line, since a mistyped one may hold a secret. */
static bool parse_assignment(const char *line, ConfigEntry *entry, GError **error)
{
    const char *equals = strchr(line, '=');
    if (*line == ';' || g_str_has_prefix(line, "//"))
        return fail(error, BERTH_ERROR_INVALID, "start a comment with '#', and keep a list on one line");
    if (!equals || equals == line)
        return fail(error, BERTH_ERROR_INVALID,
                    "write KEY = VALUE on one line, a [group], or a comment that starts with '#'");
    entry->key = g_strchomp(g_strndup(line, (gsize)(equals - line)));
    entry->value = g_strchug(g_strdup(equals + 1));
    if (!entry->group)
        return fail(error, BERTH_ERROR_INVALID,
                    "the file does not start with a group; put a [group] above this line");
    return true;
}

/* Letting the last one win would silently drop a folder or a limit. */
static bool check_not_repeated(const GPtrArray *entries, const ConfigEntry *entry, GError **error)
{
    FOR_EACH (const ConfigEntry, other, entries)
        if (other != entry && g_strcmp0(other->key, entry->key) == 0 &&
            g_str_equal(other->group, entry->group))
            return fail(
                error, BERTH_ERROR_INVALID,
                "[%s] %s is set twice, also on line %u; keep one, with ';' between the items of a list",
                entry->group, entry->key, other->line);
    return true;
}

static bool add_line(GPtrArray *entries, const char *line, const char *path, guint number, GError **error)
{
    if (!check_characters(line, error))
        return false;
    const ConfigEntry *previous = entries->len ? entries->pdata[entries->len - 1] : nullptr;
    ConfigEntry *entry = record_new(&entry_type);
    g_ptr_array_add(entries, entry);
    entry->line = number;
    if (*line == '[') {
        entry->group = parse_group(line, error);
        return entry->group != nullptr;
    }
    entry->group = previous ? g_strdup(previous->group) : nullptr;
    if (!parse_assignment(line, entry, error))
        return false;
    entry->origin = g_strdup_printf("line %u of %s: [%s] %s", number, path, entry->group, entry->key);
    return check_not_repeated(entries, entry, error);
}

GPtrArray *config_parse(const char *text, const char *path, GError **error)
{
    g_autoptr(GPtrArray) entries = g_ptr_array_new_with_free_func(record_free);
    g_auto(GStrv) lines = g_strsplit(text, "\n", -1);
    for (guint i = 0; lines[i]; i++) {
        const char *line = g_strstrip(lines[i]);
        if (!*line || *line == '#')
            continue;
        if (!add_line(entries, line, path, i + 1, error)) {
            g_prefix_error(error, "line %u of %s: ", i + 1, path);
            return nullptr;
        }
    }
    return g_steal_pointer(&entries);
}

/* Items. */

/* Quotes go around an item, or around the VALUE of KEY=VALUE. Anywhere else they are ordinary characters. */
static const char *find_opening_quote(const char *item)
{
    const char *start = item + strspn(item, VARIABLE_NAME_CHARACTERS BLANKS);
    start = *start == '=' ? start + 1 + strspn(start + 1, BLANKS) : item;
    return *start == '"' || *start == '\'' ? start : nullptr;
}

static bool refuse_comment(GError **error)
{
    return fail(
        error, BERTH_ERROR_INVALID,
        "there is a comment after its value; give that a line of its own, or put a value with '#' in quotes");
}

static bool read_quoted_item(const char **next, const char *opening, ConfigItem *item, GError **error)
{
    const char *closing = strchr(opening + 1, *opening);
    if (!closing)
        return fail(error, BERTH_ERROR_INVALID, "a quote is not closed");
    item->quote = (guchar)*opening;
    item->only_value_is_quoted = opening != *next;
    item->text =
        g_strdup_printf("%.*s%.*s", (int)(opening - *next), *next, (int)(closing - opening - 1), opening + 1);
    *next = closing + 1 + strspn(closing + 1, BLANKS);
    if (**next == '#')
        return refuse_comment(error);
    if (**next && **next != ';')
        return fail(error, BERTH_ERROR_INVALID,
                    "put quotes around the whole of an item, and ';' between items");
    return true;
}

static bool read_bare_item(const char **next, ConfigItem *item, GError **error)
{
    gsize length = strcspn(*next, ";");
    item->text = g_strchomp(g_strndup(*next, length));
    *next += length;
    if (*item->text == '#' || strstr(item->text, " #") || strstr(item->text, "\t#"))
        return refuse_comment(error);
    return true;
}

static void abbreviate_home(ConfigItem *item)
{
    const char *rest = path_below(item->text, "$HOME");
    if (!rest)
        rest = path_below(item->text, "${HOME}");
    if (!rest)
        return;
    g_autofree char *typed = item->text;
    item->text = path_join("~", rest);
}

GPtrArray *config_items(const ConfigEntry *entry, bool is_list, GError **error)
{
    g_autoptr(GPtrArray) items = g_ptr_array_new_with_free_func(record_free);
    for (const char *next = entry->value + strspn(entry->value, BLANKS ";"); *next;
         next += strspn(next, BLANKS ";")) {
        ConfigItem *item = record_new(&item_type);
        g_ptr_array_add(items, item);
        item->key = g_strdup(entry->key);
        item->origin = g_strdup(entry->origin);
        const char *opening = find_opening_quote(next);
        bool is_read =
            opening ? read_quoted_item(&next, opening, item, error) : read_bare_item(&next, item, error);
        if (!is_read)
            return nullptr;
        abbreviate_home(item);
    }
    if (!is_list && items->len != 1) {
        g_set_error(
            error, BERTH_ERROR, BERTH_ERROR_INVALID, "%s",
            items->len
                ? "it takes one value, and ';' starts a second; give a comment a line of its own, with '#'"
                : "it has no value; give one, or remove the line");
        return nullptr;
    }
    return g_steal_pointer(&items);
}

/* What an item may have been meant as. */

static bool matches(const char *pattern, const char *text)
{
    return g_regex_match_simple(pattern, text, G_REGEX_RAW, 0);
}

static bool check_path_syntax(const ConfigItem *item, GError **error)
{
    static const struct {
        const char *pattern;
        bool also_in_quotes;
        const char *remedy;
    } doubts[] = {
        {"[*?]", true, "patterns are not expanded, so name each path"},
        {"\\$[A-Z{(]|%\\w+%|`|^~[^/]", true,
         "variables are not expanded, except for ~/ and $HOME/ at the start"},
        {";|[,:|\\s][/~]", true, "write several with ';' between them, and no quotes around the list"},
        {"[,\\s](ro|rw|nodelete|review)$", false, "a share's mode goes after a colon"},
        {"[\\[\\]{}]|^[(<]", false,
         "write several with ';' between them and no brackets, or put a name with brackets in quotes"},
        {"[,:|]", false, "write several with ';' between them, or put the name in quotes"},
        {"[\"']$|^[\"']|\u201c|\u201d|\u2018|\u2019$|\u201e|\u00ab", false,
         "put plain quotes around the whole name"},
        {"[\\\\#]|^[!=]|^- ", false,
         "there are no escapes, negations or comments in a value; put such a name in quotes"},
    };
    /* Most paths are plain, and compiling the patterns would slow every start with a preset. */
    const char *rest = item->text + (path_below(item->text, "~") ? 1 : 0);
    if (!rest[strspn(rest, VARIABLE_NAME_CHARACTERS "/")])
        return true;
    for (gsize i = 0; i < G_N_ELEMENTS(doubts); i++)
        if ((doubts[i].also_in_quotes || !item->quote) && matches(doubts[i].pattern, item->text))
            return fail(error, BERTH_ERROR_INVALID, "'%s' is not one path; %s", item->text, doubts[i].remedy);
    return true;
}

/* "a.txt b.txt" may be one name, but hardly where a.txt exists and that name does not. */
static bool check_no_part_exists(const ConfigItem *item, PathExists exists, gconstpointer data,
                                 GError **error)
{
    g_auto(GStrv) parts = g_strsplit_set(item->text, item->quote ? ",|" : BLANKS, -1);
    for (char **part = parts; *part; part++) {
        g_strstrip(*part);
        if (**part && !g_str_equal(*part, item->text) && exists(*part, data))
            return fail(
                error, BERTH_ERROR_INVALID,
                "there is no '%s', but there is '%s'; write several paths with ';' between them, and a "
                "name with spaces in quotes",
                item->text, *part);
    }
    return true;
}

/* An accented letter has two forms that look alike, and a file's name matches only one. */
static bool check_no_look_alike_exists(const ConfigItem *item, PathExists exists, gconstpointer data,
                                       GError **error)
{
    static const GNormalizeMode forms[] = {G_NORMALIZE_NFC, G_NORMALIZE_NFD};
    for (gsize i = 0; i < G_N_ELEMENTS(forms); i++) {
        g_autofree char *other = g_utf8_normalize(item->text, -1, forms[i]);
        if (other && !g_str_equal(other, item->text) && exists(other, data))
            return fail(error, BERTH_ERROR_INVALID,
                        "the name '%s' has its accents in another Unicode form on disk; copy it from 'ls'",
                        item->text);
    }
    return true;
}

bool config_check_path(const ConfigItem *item, PathExists exists, gconstpointer data, GError **error)
{
    if (!*item->text)
        return fail(error, BERTH_ERROR_INVALID, "a path is empty");
    if (!exists)
        return check_path_syntax(item, error);
    if (exists(item->text, data))
        return true;
    if (!check_path_syntax(item, error))
        return false;
    if (!check_no_part_exists(item, exists, data, error))
        return false;
    return check_no_look_alike_exists(item, exists, data, error);
}

bool config_check_variable(const ConfigItem *item, GError **error)
{
    const char *equals = item->text + strspn(item->text, VARIABLE_NAME_CHARACTERS);
    if (equals == item->text || (*equals && *equals != '='))
        return fail(
            error, BERTH_ERROR_INVALID,
            "write KEY=VALUE or KEY, with no space around '=' and with ';' between several; put a value "
            "that has ';' in quotes");
    if (!item->only_value_is_quoted && strchr(equals, ';'))
        return fail(error, BERTH_ERROR_INVALID,
                    "quotes go around one item, not the list; write KEY=\"VALUE\" for a value that has ';'");
    if (!*equals || item->quote == '\'' || !strpbrk(equals + 1, "$="))
        return true;

    g_autofree char *name = g_strndup(item->text, (gsize)(equals - item->text));
    g_autofree char *itself = g_strconcat("$", name, nullptr);
    const char *value = equals + 1;
    if (strstr(value, itself) || matches("\\$(\\{|(HOME|PATH|PWD|USER)\\b)", value))
        return fail(
            error, BERTH_ERROR_INVALID,
            "variables in the value of %s are not expanded; write ~/ at its start for your home, or put it "
            "in single quotes to keep the '$'",
            name);
    /* A value that starts with a dash is a command line, such as "-j4 V=1". */
    if (!item->quote && *value != '-' && matches("[,\\s][A-Z_][A-Z0-9_]*=", value))
        return fail(
            error, BERTH_ERROR_INVALID,
            "the value of %s seems to hold another variable; put ';' between them, or the value in quotes",
            name);
    return true;
}
