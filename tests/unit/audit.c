#include "support.h"

#include "state/audit.h"

#include <json-glib/json-glib.h>

static void test_any_text_stays_one_json_line(void)
{
    g_autofree char *path = file_with("", -1);
    g_autofree char *text = nullptr;
    GString *line = audit_begin("command");
    audit_text(line, "text", "\"\\\n\033\xff é😀");
    g_assert_true(audit_write(line, path, nullptr) && g_file_get_contents(path, &text, nullptr, nullptr));
    g_assert_cmpstr(strchr(text, '\n'), ==, "\n");
    g_assert_null(strchr(text, '\033'));
    g_autoptr(JsonNode) root = json_from_string(text, nullptr);
    g_assert_cmpstr(json_object_get_string_member(json_node_get_object(root), "text"), ==,
                    "\"\\\n\033\xef\xbf\xbd é😀");
}

static void test_size_is_bounded(void)
{
    g_autofree char *path = file_with("", -1);
    g_autofree char *older = g_strconcat(path, AUDIT_OLDER_SUFFIX, nullptr);
    g_autoptr(GPtrArray) argv = strings_new();
    for (int i = 0; i < 100; i++)
        g_ptr_array_add(argv, g_strnfill(10000, 'x'));
    for (int i = 0; i < 200; i++) {
        GString *line = audit_begin("command");
        audit_list(line, "argv", argv);
        g_assert_true(audit_write(line, path, nullptr));
    }
    struct stat newer_file = {0}, older_file;
    g_assert_true(stat(path, &newer_file) == 0 || errno == ENOENT);
    g_assert_cmpint(stat(older, &older_file), ==, 0);
    g_assert_cmpint(newer_file.st_size, <=, AUDIT_FILE_LIMIT);
    g_assert_cmpint(older_file.st_size, <, AUDIT_FILE_LIMIT + 100000);
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, G_TEST_OPTION_ISOLATE_DIRS, nullptr);
    g_test_add_func("/audit/any-text-stays-one-json-line", test_any_text_stays_one_json_line);
    g_test_add_func("/audit/size-is-bounded", test_size_is_bounded);
    return g_test_run();
}
