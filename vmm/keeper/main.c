/* berth-keeper: started by libberth with its first client on INHERITED_FD. */
#include "keeper/keeper.h"

#include "gate/spares.h"

#include <signal.h>

typedef struct {
    Keeper *keeper;
    int fd;
} StopSignals;

static void on_stop_signal(gpointer data)
{
    const StopSignals *signals = data;
    signals->keeper->stopping |= signals_next(signals->fd) != 0;
}

static bool change_definition(Client *client, const Message *request, GError **error)
{
    if (request->type == MSG_CHANGE_HOSTS) {
        guint change;
        g_autofree const char **rules = nullptr;
        g_variant_get(request->body, "(u^a&ay)", &change, &rules);
        return egress_change(client, change, rules, error);
    }
    gboolean force;
    if (request->type == MSG_SHARE) {
        g_autoptr(GVariant) packed = nullptr;
        g_variant_get(request->body, "(@a{sv}b)", &packed, &force);
        g_autoptr(Share) share = record_unpack(&share_type, packed);
        if (!share->source || !share->target || share->mode > SHARE_REVIEW)
            return fail(error, BERTH_ERROR_PROTOCOL, "the share is incomplete");
        return reshare(client->keeper, share->target, share, force, error);
    }
    const char *target;
    g_variant_get(request->body, "(^&ayb)", &target, &force);
    return request->type == MSG_UNSHARE ? reshare(client->keeper, target, nullptr, force, error)
                                        : reshare_hold_review(client, target, force, error);
}

static void open_workspace(Keeper *keeper)
{
    const Opening *opening = keeper->opening;
    keeper->opened = keeper_open(keeper, &keeper->failure);
    if (keeper->opened)
        spares_plan_refill(keeper);
    if (!keeper->opened || opening->one_command)
        return;
    client_answer(keeper->owner, nullptr);
    if (opening->mode != OPEN_STOPPED && !opening->leased)
        keeper->owner = nullptr;
}

static void serve(Client *client, Message *request)
{
    Keeper *keeper = client->keeper;
    g_autoptr(GError) error = nullptr;
    if (!keeper->opened && request->type == MSG_DIAGNOSE) {
        GVariant *report = keeper_diagnose(keeper, &keeper->failure);
        if (report)
            client_send(client, MSG_RESULT, report);
    } else if (request->type == MSG_DONE) {
        client_answer(client, nullptr);
    } else if (keeper->sandbox && request->type == MSG_SPAWN) {
        if (!command_start(client, request, &error))
            client_answer(client, error);
    } else if (keeper->sandbox && keeper->store && request->type == MSG_ASK) {
        if (!requests_ask(client, request->body, &error))
            client_answer(client, error);
    } else if (request->type == MSG_DECIDE) {
        const char *id;
        gboolean approve;
        g_variant_get(request->body, "(^&ayb)", &id, &approve);
        requests_decide(keeper, id, approve, &error);
        client_answer(client, error);
    } else if (keeper->store && (request->type >= MSG_SHARE && request->type <= MSG_CHANGE_HOSTS)) {
        change_definition(client, request, &error);
        client_answer(client, error);
    } else {
        g_set_error(&error, BERTH_ERROR, BERTH_ERROR_PROTOCOL, "the keeper did not expect this request");
        client_answer(client, error);
    }
}

static void step(Keeper *keeper)
{
    if (keeper->opening && !keeper->opened) {
        open_workspace(keeper);
    } else if (keeper->sources_replaced) {
        shares_follow_replaced_files(keeper);
    } else if (keeper->waiting.length > 0) {
        g_autoptr(Client) client = g_rc_box_acquire(g_queue_peek_head(&keeper->waiting));
        g_auto(Message) request = {0};
        client_take_request(client, &request);
        serve(client, &request);
    } else {
        g_main_context_iteration(nullptr, true);
    }
    if (!keeper->failure && keeper->sandbox && sandbox_failure(keeper->sandbox))
        keeper->failure = g_error_copy(sandbox_failure(keeper->sandbox));
}

int main(int argc, char **argv)
{
    Keeper keeper = {.stage_began = g_get_monotonic_time(), .listener = -1};
    bool is_spare = argc == 4 && g_str_equal(argv[1], SPARE_OPTION);
    close_other_fds(INHERITED_FD);
    fcntl(INHERITED_FD, F_SETFD, FD_CLOEXEC);
    signal(SIGPIPE, SIG_IGN);
    /* First, so that virtiofsd inherits it. */
    raise_file_limit();
    /* It sets itself up while the request is judged. A refusal is met again by whoever needs a view. */
    keeper.early_view = view_start(nullptr);
    keeper.clients = g_ptr_array_new_with_free_func((GDestroyNotify)client_release);
    keeper.jobs = g_ptr_array_new_with_free_func((GDestroyNotify)command_free);
    requests_drop_all(&keeper);
    keeper.owner = is_spare ? nullptr : client_new(&keeper, INHERITED_FD);
    StopSignals signals = {&keeper, signals_open((int[]){SIGTERM, SIGINT, SIGHUP, 0})};
    Watch *signal_watch = watch_new(signals.fd, G_IO_IN, on_stop_signal, &signals);

    if (is_spare)
        spare_open(&keeper, argv[2], argv[3], &keeper.failure);
    while (!keeper.stopping && !keeper.failure)
        step(&keeper);

    g_autoptr(GError) reason = g_steal_pointer(&keeper.failure);
    keeper_close(&keeper, &reason);
    if (!reason)
        reason = g_error_new(BERTH_ERROR, BERTH_ERROR_STOPPED, "the workspace was stopped");
    clients_dismiss(&keeper, reason);
    watch_clear(&signal_watch);
    return EXIT_SUCCESS;
}
