/* berth-image's command line, and the lines by which it reports (see images/guest-image.h). */
#include "builder/builder.h"

#include <locale.h>
#include <signal.h>
#include <sys/prctl.h>

void say(const char *prefix, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    g_autofree char *text = g_strdup_vprintf(format, args);
    va_end(args);
    g_autofree char *line = printable(text);
    /* If nobody listens any more, the work is still worth finishing. */
    (void)dprintf(STDOUT_FILENO, "%s%s\n", prefix, line);
}

static bool run(int argc, char **argv, GError **error)
{
    if (prctl(PR_SET_PDEATHSIG, SIGKILL) < 0)
        return fail_errno(error, "cannot tie the builder's life to its caller's");
    /* apt's output is parsed. */
    if (!g_setenv("LC_ALL", "C", true))
        return fail_errno(error, "cannot set LC_ALL");
    /* Without this locale, libarchive says of each name that is not ASCII that it cannot be converted. */
    (void)setlocale(LC_CTYPE, "C.UTF-8");
    if (argc == 4 && g_str_equal(argv[1], BUILD_IMPORT))
        return image_import(argv[2], argv[3], error);
    return guest_build(argc > 1, argc > 2 ? argv[2] : nullptr, error);
}

int main(int argc, char **argv)
{
    g_autoptr(GError) error = nullptr;
    reset_signals();
    if (run(argc, argv, &error))
        return EXIT_SUCCESS;
    say("", "%s", error->message);
    return EXIT_FAILURE;
}
