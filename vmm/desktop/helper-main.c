/*
 * berth-cowork-helper is `berth serve` under the command lines with which the app starts its helper. The
 * official package runs `HELPER -socket PATH`. The claude-desktop-debian build takes the helper for Node: it
 * probes it with `-e SCRIPT`, and then runs `HELPER SCRIPT -socket PATH`.
 */
#include "util/places.h"

static bool is_socket_option(const char *word)
{
    return g_str_equal(word, "-socket") || g_str_equal(word, "--socket");
}

int main(int argc, char **argv)
{
    int next = 1;
    if (next < argc && g_str_equal(argv[next], "-e"))
        return EXIT_SUCCESS;
    if (next < argc && *argv[next] != '-')
        next++;
    char *serve[] = {argv[0], "serve", "--with-parent", nullptr, nullptr, nullptr};
    if (next + 2 == argc && is_socket_option(argv[next])) {
        serve[3] = "--socket";
        serve[4] = argv[next + 1];
    } else if (next < argc) {
        g_printerr("usage: berth-cowork-helper [SCRIPT] [-socket PATH]\n");
        return EXIT_BERTH_FAILED;
    }
    g_autofree char *program = helper_path("berth-json");
    execv(program, serve);
    g_printerr("berth: cannot run %s: %s; reinstall berth\n", program, g_strerror(errno));
    return EXIT_BERTH_FAILED;
}
