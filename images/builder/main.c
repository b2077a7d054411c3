/* berth-image: builds the guest, and imports images. */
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
    dprintf(STDOUT_FILENO, "%s%s\n", prefix, text);
}

int main(int argc, char **argv)
{
    g_autoptr(GError) error = nullptr;
    reset_signals();
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    /* apt's output is parsed. */
    g_setenv("LC_ALL", "C", true);
    /* Or libarchive would refuse names that are not ASCII. */
    setlocale(LC_CTYPE, "C.UTF-8");
    if (argc == 4 && g_str_equal(argv[1], BUILD_IMPORT)
            ? image_import(argv[2], argv[3], &error)
            : guest_build(argc > 1, argc > 2 ? argv[2] : nullptr, &error))
        return EXIT_SUCCESS;
    g_autofree char *line = printable(error->message);
    say("", "%s", line);
    return EXIT_FAILURE;
}
