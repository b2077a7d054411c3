/* JSON in a test's source, written with ' in place of ". */
#pragma once

#include "json/message.h"
#include "json/writer.h"

static inline JsonObject *object_from(const char *literal)
{
    g_autofree char *text = g_strdelimit(g_strdup(literal), "'", '"');
    g_autoptr(JsonNode) node = message_parse(text, strlen(text), nullptr);
    g_assert_nonnull(node_object(node));
    return json_object_ref(node_object(node));
}

static inline void assert_object_is(JsonObject *object, const char *literal)
{
    g_autoptr(GString) json = object_to_json(object);
    g_assert_cmpstr(g_strdelimit(json->str, "\"", '\''), ==, literal);
}

/* `expected` has the strings with a space between them. */
static inline void assert_list_is(GPtrArray *list, const char *expected)
{
    g_assert_nonnull(list);
    g_autofree char *joined = list->len > 0 ? g_strjoinv(" ", strings_get(list)) : g_strdup("");
    g_assert_cmpstr(joined, ==, expected);
}
