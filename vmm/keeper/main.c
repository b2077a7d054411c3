/*
 * berth-keeper: the process that keeps one workspace. libberth starts it with its first client on
 * INHERITED_FD, and that client asks it to open a workspace or to diagnose the host. A keeper also starts
 * another as a spare.
 *
 * This file holds the one main loop. workspace.h describes the parts, and async.h how they wait.
 */
#include "base/watch.h"
#include "changes/review.h"
#include "gate/spares.h"
#include "keeper/diagnose.h"
#include "keeper/spare.h"
#include "keeper/workspace.h"

#include <signal.h>

typedef struct {
    GMainLoop *loop;
    int signals;
    Clients *clients;
    Startup *startup;
    Spare *spare;
    bool awaits_spare; /* its sandbox is not ready yet */
    Workspace *workspace;
    Diagnosis *diagnosis;
    GError *end_reason; /* NULL until the loop is about to end */
} Keeper;

static void quit_loop(const GError *unused, gpointer data)
{
    const Keeper *keeper = data;
    g_main_loop_quit(keeper->loop);
}

static void on_workspace_stopped(const GError *reason, gpointer data)
{
    Keeper *keeper = data;
    keeper->end_reason = g_error_copy(reason);
    quit_loop(nullptr, keeper);
}

/* `reason` is NULL for an orderly stop. */
static void stop(const GError *reason, gpointer data)
{
    Keeper *keeper = data;
    if (keeper->end_reason)
        return;
    if (keeper->workspace) {
        workspace_stop(keeper->workspace, reason);
        return;
    }
    keeper->end_reason = reason ? g_error_copy(reason) : stopped_error_new();
    if (keeper->spare)
        spare_withdraw(keeper->spare);
    startup_kill(keeper->startup, (Callback){quit_loop, keeper});
}

static void on_signal(gpointer data)
{
    const Keeper *keeper = data;
    if (signals_next(keeper->signals))
        stop(nullptr, data);
}

static void open_workspace(Client *owner, OpenRequest *request, gpointer data)
{
    Keeper *keeper = data;
    keeper->workspace = workspace_new(keeper->startup, keeper->clients, owner, request,
                                      (Callback){on_workspace_stopped, keeper});
    if (!keeper->awaits_spare)
        workspace_open(keeper->workspace);
}

static void on_spare_ready(gpointer data)
{
    Keeper *keeper = data;
    keeper->awaits_spare = false;
    if (keeper->workspace)
        workspace_open(keeper->workspace);
}

static void on_first_request(Client *client, Message *message, gpointer data)
{
    Keeper *keeper = data;
    g_autoptr(GError) error = nullptr;
    if (keeper->end_reason)
        return;
    if (message->type == MSG_OPEN)
        open_workspace(client, record_unpack(&open_request_type, message->body), keeper);
    else if (message->type == MSG_DIAGNOSE)
        keeper->diagnosis = diagnosis_start(keeper->startup, client, &error);
    else
        error = g_error_new(BERTH_ERROR, BERTH_ERROR_PROTOCOL, "the keeper did not expect this request");
    if (error)
        stop(error, keeper);
}

static void on_first_client_gone(Client *client, gpointer keeper)
{
    stop(nullptr, keeper);
}

/* The workspace goes first, so that a client which hears of the end finds its status written and its lock
 * free. */
static void keeper_clear(Keeper *keeper)
{
    g_clear_pointer(&keeper->diagnosis, diagnosis_free);
    g_clear_pointer(&keeper->workspace, workspace_free);
    g_clear_pointer(&keeper->spare, spare_free);
    startup_free(keeper->startup);
    clients_free(keeper->clients, keeper->end_reason);
    g_error_free(keeper->end_reason);
    g_main_loop_unref(keeper->loop);
}

int main(int argc, char **argv)
{
    if (argc == 2 && g_str_equal(argv[1], REVIEW_WORKER_OPTION))
        return review_worker_main();
    static const ClientHandlers first_client = {.request = on_first_request, .gone = on_first_client_gone};
    static const SpareHandlers spare_handlers = {open_workspace, on_spare_ready, stop};
    bool is_spare = argc == 4 && g_str_equal(argv[1], SPARE_OPTION);
    close_other_fds(is_spare ? -1 : INHERITED_FD);
    if (!is_spare && fcntl(INHERITED_FD, F_SETFD, FD_CLOEXEC) < 0) {
        g_printerr("berth-keeper is started by berth, and is of no use by itself\n");
        return EXIT_FAILURE;
    }
    signal(SIGPIPE, SIG_IGN);
    /* Before the view helper is forked, so that virtiofsd inherits it. */
    raise_file_limit();

    Keeper keeper = {.awaits_spare = is_spare};
    keeper.startup = startup_new((Callback){stop, &keeper});
    keeper.loop = g_main_loop_new(nullptr, false);
    keeper.clients = clients_new();
    keeper.signals = signals_open((int[]){SIGTERM, SIGINT, SIGHUP, 0});
    Watch *signal_watch = watch_new(keeper.signals, G_IO_IN, on_signal, &keeper);
    if (is_spare)
        keeper.spare = spare_new(keeper.startup, keeper.clients, argv[2], argv[3], &spare_handlers, &keeper);
    else
        clients_add(keeper.clients, INHERITED_FD, &first_client, &keeper);

    g_main_loop_run(keeper.loop);

    watch_clear(&signal_watch);
    keeper_clear(&keeper);
    return EXIT_SUCCESS;
}
