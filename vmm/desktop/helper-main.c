/* berth-cowork-helper: `berth serve`, for the ways in which the app starts its helper. */
#include "util/places.h"

int main(int argc, char **argv)
{
    /* In the place of Node, it is first probed with a script, and then given one before its options. */
    if (argc > 1 && g_str_equal(argv[1], "-e"))
        return EXIT_SUCCESS;
    if (argc > 1 && *argv[1] != '-')
        argv[1] = argv[0], argv++, argc--;
    bool has_socket = argc == 3 && (g_str_equal(argv[1], "-socket") || g_str_equal(argv[1], "--socket"));
    if (argc > 1 && !has_socket) {
        fputs("usage: berth-cowork-helper [SCRIPT] [-socket PATH]\n", stderr);
        return EXIT_BERTH_FAILED;
    }
    g_autofree char *program = helper_path("berth-json");
    execl(program, argv[0], "serve", "--with-parent", has_socket ? "--socket" : nullptr,
          has_socket ? argv[2] : nullptr, nullptr);
    fprintf(stderr, "berth: cannot run %s: %s; reinstall berth\n", program, g_strerror(errno));
    return EXIT_BERTH_FAILED;
}
