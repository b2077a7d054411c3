/* replay FOLDER: gives a fuzz target each file in the folder, and each start of it. */
#include "fuzz.h"

static void replay(gconstpointer path)
{
    g_autofree char *data = nullptr;
    gsize size = 0;
    g_assert_true(g_file_get_contents(path, &data, &size, nullptr));
    for (gsize length = 0; length <= size; length++) {
        g_autofree uint8_t *start = g_memdup2(data, MAX(length, 1));
        g_assert_cmpint(LLVMFuzzerTestOneInput(start, length), ==, 0);
    }
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, nullptr);
    g_autoptr(GDir) seeds = g_dir_open(argv[1], 0, nullptr);
    for (const char *name; (name = g_dir_read_name(seeds));) {
        g_autofree char *id = g_strconcat("/seed/", name, nullptr);
        g_test_add_data_func_full(id, path_join(argv[1], name), replay, g_free);
    }
    return g_test_run();
}
