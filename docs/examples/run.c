/* cc run.c $(pkg-config --cflags --libs berth) -o run && ./run uname -a */
#include <berth.h>

int main(int argc, char **argv)
{
    g_autoptr(GError) error = NULL;
    g_autoptr(BerthOptions) options = berth_options_new();
    g_autoptr(BerthWorkspace) workspace = berth_workspace_new(NULL);
    g_autoptr(BerthProcess) process = NULL;
    g_autoptr(GBytes) output = NULL;
    int status = 0;

    if (berth_options_set(options, "volume", ".:ro", &error))
        process = berth_workspace_run(workspace, options, (const char *const *)argv + 1, NULL, &error);
    if (!process ||
        !berth_process_communicate(process, NULL, 1 << 20, &output, NULL, &status, NULL, &error)) {
        g_printerr("%s\n", error->message);
        return 125;
    }
    g_print("%.*s", (int)g_bytes_get_size(output), (const char *)g_bytes_get_data(output, NULL));
    return status;
}
