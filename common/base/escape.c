/* Text from anywhere, made safe for a terminal or for JSON. */
#include "base/base.h"

#define EACH_BYTE(value) (G_GUINT64_CONSTANT(0x0101010101010101) * (value))
#define WORD_SIZE sizeof(guint64)
#define LONGEST_ESCAPE (sizeof "\\u0000" - 1)
#define BATCH_SIZE 4096

char *printable(const char *text)
{
    GString *out = g_string_new(nullptr);
    while (*text) {
        gunichar c = g_utf8_get_char_validated(text, -1);
        if (g_unichar_validate(c) && g_unichar_isprint(c)) {
            g_string_append_unichar(out, c);
            text = g_utf8_next_char(text);
        } else {
            g_string_append_printf(out, "\\x%02x", (guchar)*text++);
        }
    }
    return g_string_free(out, false);
}

/* How many of a word's first bytes are printable ASCII other than " and \. A carry marks only later bytes. */
static gsize count_plain(const char *text)
{
    guint64 word;
    memcpy(&word, text, WORD_SIZE);
    word = GUINT64_FROM_LE(word);
    guint64 marks = (word | (word + EACH_BYTE(1)) | (word - EACH_BYTE(' ')) |
                     ((word ^ EACH_BYTE('"')) - EACH_BYTE(1)) | ((word ^ EACH_BYTE('\\')) - EACH_BYTE(1))) &
                    EACH_BYTE(0x80);
    return marks ? (gsize)__builtin_ctzll(marks) / 8 : WORD_SIZE;
}

/* Both pointers move on. */
static inline void put_json_character(char **out, const char **text, const char *end)
{
    guchar first = (*text)[0];
    gunichar c = first < 0x80 ? first : g_utf8_get_char_validated(*text, end - *text);
    bool valid = c <= 0x10ffff;
    *text = valid ? g_utf8_next_char(*text) : *text + 1;
    if (c == '"' || c == '\\' || c == '\n') {
        *(*out)++ = '\\';
        *(*out)++ = (char)(c == '\n' ? 'n' : c);
    } else if (c <= 0xffff && !g_unichar_isprint(c)) {
        *out = stpcpy(*out, "\\u");
        for (int shift = 12; shift >= 0; shift -= 4)
            *(*out)++ = "0123456789abcdef"[c >> shift & 15];
    } else {
        *out += g_unichar_to_utf8(valid ? c : 0xfffd, *out);
    }
}

/* All that a command prints through `berth serve` passes here, so it goes a word at a time. */
void append_json_string(GString *json, const char *text, gsize size)
{
    g_string_append_c(json, '"');
    for (const char *end = text + size; text < end;) {
        gsize used = json->len, batch = MIN((gsize)(end - text), BATCH_SIZE);
        char *out = g_string_set_size(json, used + (batch + WORD_SIZE) * LONGEST_ESCAPE)->str + used;
        for (const char *stop = text + batch; text < stop;) {
            gsize plain = 0;
            if ((gsize)(end - text) >= WORD_SIZE) {
                memcpy(out, text, WORD_SIZE);
                plain = count_plain(text);
            }
            out += plain;
            text += plain;
            if (plain < WORD_SIZE)
                put_json_character(&out, &text, end);
        }
        g_string_truncate(json, (gsize)(out - json->str));
    }
    g_string_append_c(json, '"');
}
