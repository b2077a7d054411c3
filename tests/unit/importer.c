/* The image builder's two processes: the parser reaches nothing, and its parent trusts nothing that it says.
 */
#include "support.h"

#include "builder/builder.h"

#include <sys/socket.h>

/* In place of main.c's. */
void say(const char *prefix, const char *format, ...)
{
}

/* Says whether it can make a socket, and read from the descriptor `data`. */
static GBytes *probe(gpointer data, GError **error)
{
    bool can_read = pread(GPOINTER_TO_INT(data), &(char){}, 1, 0) == 1;
    auto_fd fd = socket(AF_INET, SOCK_STREAM, 0);
    return g_bytes_new((bool[]){fd >= 0, can_read}, 2);
}

static void test_parser_is_confined(void)
{
    g_autofree char *path = file_with("text", -1);
    auto_fd file = open(path, O_RDONLY);
    g_autoptr(GBytes) unconfined = probe(GINT_TO_POINTER(file), nullptr);
    g_autoptr(GBytes) confined = parser_compute(probe, GINT_TO_POINTER(file), nullptr);
    g_assert_cmpmem(g_bytes_get_data(unconfined, nullptr), g_bytes_get_size(unconfined), "\1\1", 2);
    g_assert_cmpmem(g_bytes_get_data(confined, nullptr), g_bytes_get_size(confined), "\0\0", 2);
}

static GBytes *end_without_verdict(gpointer unused, GError **error)
{
    _exit(EXIT_SUCCESS);
}

static void test_silent_end_is_a_failure(void)
{
    g_autoptr(GError) error = nullptr;
    g_assert_null(parser_compute(end_without_verdict, nullptr, &error));
    assert_error_says(error, BERTH_ERROR_FAILED, "crashed");
}

static bool handle(Extraction *extraction, MessageType type, GVariant *body, GError **error)
{
    g_auto(Message) message = {.type = type, .body = g_variant_ref_sink(body)};
    return extraction_handle(extraction, &message, error);
}

static bool write_at(gint64 offset, GError **error)
{
    g_assert_no_errno(g_mkdir_with_parents(g_get_user_data_dir(), 0700));
    auto_fd root = open(g_get_user_data_dir(), O_PATH);
    g_autoptr(Extraction) extraction = extraction_new(root);
    GVariant *entry =
        g_variant_new("(^ay^aybuxxu)", "file", "", false, S_IFREG | 0644, (gint64)10, (gint64)0, 0);
    g_assert_true(handle(extraction, MSG_IMAGE_ENTRY, entry, nullptr));
    return handle(extraction, MSG_IMAGE_DATA, g_variant_new("(x^ay)", offset, "1234"), error);
}

static void test_content_fits_its_file(void)
{
    static const gint64 wrong[] = {-1, 6, G_MAXINT64};
    g_assert_true(write_at(5, nullptr));
    for (gsize i = 0; i < G_N_ELEMENTS(wrong); i++) {
        g_autoptr(GError) error = nullptr;
        g_assert_false(write_at(wrong[i], &error));
        assert_error_says(error, BERTH_ERROR_INVALID, "does not fit");
    }
}

static void test_kernel_with_wild_offsets(void)
{
    static const char banner[] = "Linux version 6.1.0-test (builder)";
    char data[1024];
    memset(data, 0xff, sizeof data);
    g_autoptr(GBytes) image = g_bytes_new_static(data, sizeof data);
    g_autoptr(GError) error = nullptr;
    g_autofree char *release = nullptr;
    g_assert_null(kernel_unpack(image, &release, &error));
    assert_error_says(error, BERTH_ERROR_INVALID, "no Linux kernel");

    memcpy(data + 800, banner, sizeof banner);
    g_autoptr(GBytes) kernel = kernel_unpack(image, &release, nullptr);
    g_assert_nonnull(kernel);
    g_assert_cmpstr(release, ==, "6.1.0-test");
}

static void test_module_that_is_cut_short(void)
{
    /* "text", by gzip. */
    static const char packed[] = "\37\213\10\0\0\0\0\0\0\3\53\111\255\50\1\0\307\247\213\73\4\0\0\0";
    g_autoptr(GBytes) whole = g_bytes_new_static(packed, sizeof packed - 1);
    g_autoptr(GBytes) part = g_bytes_new_static(packed, 13);
    g_autoptr(GBytes) text = decompress(whole, nullptr);
    g_assert_cmpmem(g_bytes_get_data(text, nullptr), g_bytes_get_size(text), "text", 4);
    g_assert_null(decompress(part, nullptr));
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, G_TEST_OPTION_ISOLATE_DIRS, nullptr);
    g_test_add_func("/parser/is-confined", test_parser_is_confined);
    g_test_add_func("/parser/silent-end-is-a-failure", test_silent_end_is_a_failure);
    g_test_add_func("/extraction/content-fits-its-file", test_content_fits_its_file);
    g_test_add_func("/kernel/wild-offsets", test_kernel_with_wild_offsets);
    g_test_add_func("/kernel/module-that-is-cut-short", test_module_that_is_cut_short);
    return g_test_run();
}
