/*
 * Prepares untrusted text for json-glib, which does the parsing. One pass limits the nesting, because the
 * parser recurses without a bound, and rewrites the valid JSON that json-glib gets wrong:
 *
 * - it cuts a string at \u0000 (see nul-escape.h);
 * - half a surrogate pair, which JavaScript writes for a string that was cut in the middle of a character,
 *   fails the whole message or yields bytes that are not UTF-8;
 * - an integer beyond 64 bits becomes another integer, such as -1.
 *
 * tests/unit/json.c shows each fault on the installed json-glib.
 */
#include "json/message.h"

#include "json/nul-escape.h"

/* The length of \uXXXX. */
static constexpr int ESCAPE_LENGTH = 6;
/* An integer with fewer digits always fits 64 bits. */
static constexpr int LONG_INTEGER_DIGITS = 19;

typedef struct {
    const char *next, *end;
    GString *out;
} Scanner;

static void copy_bytes(Scanner *scanner, gssize count)
{
    g_string_append_len(scanner->out, scanner->next, count);
    scanner->next += count;
}

/* The UTF-16 code unit of a \uXXXX at `text`, or -1. */
static int code_unit(const char *text, const char *end)
{
    if (end - text < ESCAPE_LENGTH || text[0] != '\\' || text[1] != 'u')
        return -1;
    int unit = 0;
    for (int i = 2; i < ESCAPE_LENGTH; i++) {
        if (!g_ascii_isxdigit(text[i]))
            return -1;
        unit = unit * 16 + g_ascii_xdigit_value(text[i]);
    }
    return unit;
}

static bool is_high_surrogate(int unit)
{
    return unit >= 0xd800 && unit <= 0xdbff;
}

static bool is_low_surrogate(int unit)
{
    return unit >= 0xdc00 && unit <= 0xdfff;
}

static bool scan_escape(Scanner *scanner)
{
    /* json-glib also reads octal escapes, which could spell NUL or NUL_ESCAPE behind this pass's back. */
    if (scanner->end - scanner->next < 2 || g_ascii_isdigit(scanner->next[1]) ||
        scanner->next[1] == NUL_ESCAPE)
        return false;
    int unit = code_unit(scanner->next, scanner->end);
    if (is_high_surrogate(unit) && is_low_surrogate(code_unit(scanner->next + ESCAPE_LENGTH, scanner->end))) {
        copy_bytes(scanner, (gssize)2 * ESCAPE_LENGTH);
    } else if (is_high_surrogate(unit) || is_low_surrogate(unit)) {
        g_string_append(scanner->out, "\\ufffd");
        scanner->next += ESCAPE_LENGTH;
    } else if (unit == '\0' || unit == NUL_ESCAPE) {
        g_string_append_printf(scanner->out, "\\u%04x%d", NUL_ESCAPE, unit);
        scanner->next += ESCAPE_LENGTH;
    } else if (unit < 0 && scanner->next[1] == 'u') {
        /* How much of a broken escape json-glib consumes decides where the string ends. */
        return false;
    } else {
        copy_bytes(scanner, 2);
    }
    return true;
}

/* From the opening quote to after the closing one. */
static bool scan_string(Scanner *scanner)
{
    copy_bytes(scanner, 1);
    while (true) {
        const char *stop = scanner->next;
        while (stop < scanner->end && *stop != '"' && *stop != '\\' && *stop != NUL_ESCAPE)
            stop++;
        copy_bytes(scanner, stop - scanner->next);
        if (stop == scanner->end || *stop == NUL_ESCAPE)
            return false;
        if (*stop == '"')
            break;
        if (!scan_escape(scanner))
            return false;
    }
    copy_bytes(scanner, 1);
    return true;
}

/* An integer that does not fit 64 bits gets a fraction, so that json-glib reads it as a double. */
static void scan_number(Scanner *scanner)
{
    gsize start = scanner->out->len;
    const char *stop = scanner->next;
    while (stop < scanner->end && *stop && strchr("+-.0123456789Ee", *stop))
        stop++;
    copy_bytes(scanner, stop - scanner->next);
    const char *number = scanner->out->str + start;
    if (strlen(number) < LONG_INTEGER_DIGITS || strpbrk(number, ".Ee"))
        return;
    if (!g_ascii_string_to_signed(number, 10, G_MININT64, G_MAXINT64, nullptr, nullptr))
        g_string_append(scanner->out, ".0");
}

static bool scan(Scanner *scanner)
{
    int depth = 0;
    bool has_ended = false;
    while (scanner->next < scanner->end) {
        char c = *scanner->next;
        if (g_ascii_isspace(c)) {
            copy_bytes(scanner, 1);
            continue;
        }
        /* json-glib 1.6 drops and leaks a second value, so a request would vanish without an answer. */
        if (has_ended)
            return false;
        if (c == '{' || c == '[')
            depth++;
        else if (c == '}' || c == ']')
            depth--;
        has_ended = depth == 0;
        if (depth < 0 || depth > MAX_JSON_DEPTH)
            return false;
        /* json-glib takes comments and single quotes. A quote inside one would hide brackets from the count.
         */
        if (c == '\'' || c == '/' || c == '#')
            return false;
        if (c == '-' || g_ascii_isdigit(c))
            scan_number(scanner);
        else if (c != '"')
            copy_bytes(scanner, 1);
        else if (!scan_string(scanner))
            return false;
    }
    return true;
}

static JsonNode *parse(const char *text, gsize size)
{
    g_autoptr(GString) prepared = g_string_sized_new(size);
    if (size == 0 || !scan(&(Scanner){text, text + size, prepared}))
        return nullptr;
    g_autoptr(JsonParser) parser = json_parser_new();
    /* The parser's own message can quote the text. */
    if (!json_parser_load_from_data(parser, prepared->str, (gssize)prepared->len, nullptr))
        return nullptr;
    return json_parser_steal_root(parser);
}

JsonNode *message_parse(const char *text, gsize size, GError **error)
{
    JsonNode *root = parse(text, size);
    if (!root)
        g_set_error(error, BERTH_ERROR, BERTH_ERROR_PROTOCOL,
                    "the message is not a JSON object in UTF-8, nested at most %d deep", MAX_JSON_DEPTH);
    return root;
}
