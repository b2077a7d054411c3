/*
 * vmm/json: reading and writing untrusted text. The cases under /json-glib show each fault of the installed
 * json-glib that parse.c works around. When one of them fails, the workaround can go.
 */
#include "support.h"

#include "json/message.h"
#include "json/report.h"
#include "json/request-text.h"
#include "json/writer.h"

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/lsan_interface.h>
#endif

static JsonNode *parse(const char *text)
{
    return message_parse(text, strlen(text), nullptr);
}

static JsonNode *parse_unaided(const char *text)
{
    g_autoptr(JsonParser) parser = json_parser_new();
    /* json-glib 1.6 also leaks on some of these texts. */
#ifdef __SANITIZE_ADDRESS__
    __lsan_disable();
#endif
    bool parsed = json_parser_load_from_data(parser, text, -1, nullptr);
#ifdef __SANITIZE_ADDRESS__
    __lsan_enable();
#endif
    return parsed ? json_parser_steal_root(parser) : nullptr;
}

static void assert_reads_as(const char *json, const char *expected, gsize size)
{
    g_autoptr(JsonNode) node = parse(json);
    g_autoptr(GBytes) bytes = node_bytes(node);
    g_assert_nonnull(bytes);
    g_assert_cmpmem(g_bytes_get_data(bytes, nullptr), g_bytes_get_size(bytes), expected, size);
}

static void test_nul(void)
{
    g_autoptr(JsonNode) cut = parse_unaided("\"a\\u0000b\"");
    g_assert_cmpstr(json_node_get_string(cut), ==, "a");
    assert_reads_as("\"a\\u0000b\"", "a\0b", 3);
    assert_reads_as("\"\\u00010\\u00011\\\\u0000\"", "\0010\0011\\u0000", 10);
}

static void test_half_a_surrogate_pair(void)
{
    static const char *const cases[][2] = {
        {"\"\\ud83d\"", "\ufffd"},
        {"\"a\\ude00b\"", "a\ufffdb"},
        {"\"\\ud83d\\n\"", "\ufffd\n"},
        {"\"\\ud83d\\ud83d\\ude00\"", "\ufffd\U0001f600"},
    };
    for (gsize i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(JsonNode) unaided = parse_unaided(cases[i][0]);
        g_assert_true(!unaided || !g_utf8_validate(json_node_get_string(unaided), -1, nullptr));
        assert_reads_as(cases[i][0], cases[i][1], strlen(cases[i][1]));
    }
}

static void test_long_integers(void)
{
    const char *text =
        "{\"huge\":100000000000000000000,\"least\":-9223372036854775808,\"real\":1.0000000000000000000}";
    g_autoptr(JsonNode) unaided = parse_unaided(text);
    g_assert_cmpfloat(member_number(node_object(unaided), "huge", 0), <, 1e19);
    g_autoptr(JsonNode) node = parse(text);
    g_assert_cmpfloat(member_number(node_object(node), "huge", 0), ==, 1e20);
    g_assert_cmpfloat(member_number(node_object(node), "real", 0), ==, 1);
    g_assert_cmpint(json_object_get_int_member(node_object(node), "least"), ==, G_MININT64);
}

static char *nest(const char *start, gsize depth)
{
    g_autofree char *opening = g_strnfill(depth, '[');
    g_autofree char *closing = g_strnfill(depth, ']');
    return g_strconcat("[", start, opening, closing, "]", nullptr);
}

static void test_nesting(void)
{
    g_autofree char *deepest = nest("\"[[[\",", MAX_JSON_DEPTH - 1);
    g_autoptr(JsonNode) node = parse(deepest);
    g_assert_nonnull(node);
    g_autofree char *deeper = nest("", MAX_JSON_DEPTH);
    g_autoptr(JsonNode) unaided = parse_unaided(deeper);
    g_assert_nonnull(unaided);
    g_assert_null(parse(deeper));
}

/* Each has a quote that json-glib does not take for the start of a string, before and after the brackets. */
static void test_hidden_nesting(void)
{
    static const char *const disguises[][2] = {{"'\"',", ",'\"'"}, {"/* \" */", "/* \" */"}};
    g_autofree char *deep = nest("", MAX_JSON_DEPTH);
    for (gsize i = 0; i < G_N_ELEMENTS(disguises); i++) {
        g_autofree char *text = g_strconcat("[", disguises[i][0], deep, disguises[i][1], "]", nullptr);
        g_autoptr(JsonNode) unaided = parse_unaided(text);
        g_assert_nonnull(unaided);
        g_assert_null(parse(text));
    }
}

static void test_second_value(void)
{
    g_autoptr(JsonNode) unaided = parse_unaided("{} {}");
    g_assert_nonnull(unaided);
    g_assert_null(parse("{} {}"));
    g_autoptr(JsonNode) alone = parse(" {} \r\n");
    g_assert_nonnull(alone);
}

static void test_bad_text(void)
{
    static const char *const texts[] = {
        "",     " ",        "{",         "]",         "[1,]",      "\"open",
        "\"\\", "\"\xff\"", "\"\\u12\"", "\"a\\0b\"", "\"\0010\"", "{secret}",
    };
    for (gsize i = 0; i < G_N_ELEMENTS(texts); i++) {
        g_autoptr(GError) error = nullptr;
        g_assert_null(message_parse(texts[i], strlen(texts[i]), &error));
        assert_error_says(error, BERTH_ERROR_PROTOCOL, "not a JSON object");
        g_assert_null(strstr(error->message, "secret"));
    }
    g_assert_null(message_parse("[1]\0[2]", 7, nullptr));
}

static void test_members(void)
{
    g_autoptr(JsonNode) node =
        parse("{\"text\":\"a\",\"nul\":\"\\u0000\",\"none\":null,\"list\":[\"a\",\"b\"],\"mixed\":[\"a\",1],"
              "\"less\":-1,\"more\":2.5,\"endless\":1e999,\"object\":{\"z\":1,\"a\\u0000\":2}}");
    JsonObject *object = node_object(node);
    g_autofree char *text = member_text_or(object, "text", "default", nullptr);
    g_autofree char *absent = member_text_or(object, "none", "default", nullptr);
    g_assert_cmpstr(text, ==, "a");
    g_assert_cmpstr(absent, ==, "default");
    g_assert_null(member_text_or(object, "nul", "default", nullptr));
    g_assert_null(member_text_or(object, "more", "default", nullptr));
    g_assert_false(member_flag(object, "more"));

    g_autoptr(GPtrArray) list = member_texts(object, "list", nullptr);
    g_assert_cmpstrv(strings_get(list), ((const char *[]){"a", "b", nullptr}));
    g_assert_null(member_texts(object, "mixed", nullptr));
    g_assert_null(member_texts(object, "text", nullptr));

    g_autoptr(GPtrArray) names = member_names(object, "object", nullptr);
    g_assert_cmpuint(names->len, ==, 2);
    g_assert_cmpstr(names->pdata[0], ==, "z");
    g_assert_null(member_name_text(names->pdata[1]));
    g_assert_null(member_names(object, "list", nullptr));

    double amount;
    g_assert_true(member_amount(object, "more", &amount, nullptr));
    g_assert_cmpfloat(amount, ==, 2.5);
    g_assert_false(member_amount(object, "less", &amount, nullptr));
    g_assert_false(member_amount(object, "text", &amount, nullptr));
    g_assert_null(node_copy_id(member_node(object, "endless")));
    g_assert_null(node_copy_id(member_node(object, "list")));
}

static void test_writing(void)
{
    static const char bytes[] = "\0 \0010 \\u00010 \x1f \xc2\x9b \xc2\xa7 \xff \xe2\x82";
    g_autoptr(JsonObject) object = json_object_new();
    object_set_bytes(object, "k\001", bytes, sizeof bytes - 1);
    array_add_text(object_add_array(object, "list"), "\"\n");
    g_autoptr(GString) json = object_to_json(object);
    g_assert_cmpstr(
        json->str, ==,
        "{\"k\\u0001\":\"\\u0000 \\u00010 \\\\u00010 \\u001f \\u009b \u00a7 \ufffd \ufffd\ufffd\","
        "\"list\":[\"\\\"\\n\"]}");
}

static void test_report(void)
{
    g_autoptr(GVariant) report =
        g_variant_ref_sink(g_variant_new_parsed("{'name': <%s>}", "\0010\x1f\x7f\xc2\x9b"));
    g_autofree char *json = json_text(report, false);
    g_assert_cmpstr(json, ==, "{\"name\":\"\\u00010\\u001f\\u007f\\u009b\"}");
}

static void test_request_text(void)
{
    g_autoptr(GVariant) request = g_variant_ref_sink(g_variant_new_parsed(
        "{'id': <'1a'>, 'workspace': <'w'>, 'kind': <'command'>, 'write': <['/a', '/b']>,"
        " 'argv': <['sh', 'a b']>, 'justification': <'why\\n  to read    /etc'>}"));
    g_autofree char *text = request_text(request);
    g_assert_cmpstr(text, ==,
                    "1a: workspace w asks for more access, for one operation\n"
                    "  to write   /a\n"
                    "  to write   /b\n"
                    "  runs       sh 'a b'\n"
                    "  it says    why\\x0a  to read    /etc\n");
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, nullptr);
    g_test_add_func("/json-glib/cuts-a-string-at-nul", test_nul);
    g_test_add_func("/json-glib/fails-on-half-a-surrogate-pair", test_half_a_surrogate_pair);
    g_test_add_func("/json-glib/changes-long-integers", test_long_integers);
    g_test_add_func("/json-glib/nests-deeply", test_nesting);
    g_test_add_func("/json-glib/takes-quotes-that-hide-nesting", test_hidden_nesting);
    g_test_add_func("/json-glib/takes-a-second-value", test_second_value);
    g_test_add_func("/json/bad-text", test_bad_text);
    g_test_add_func("/json/members", test_members);
    g_test_add_func("/json/writing", test_writing);
    g_test_add_func("/json/report", test_report);
    g_test_add_func("/json/request-text", test_request_text);
    return g_test_run();
}
