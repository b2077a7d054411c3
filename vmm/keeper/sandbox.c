#include "keeper/sandbox.h"

static constexpr guint SHUTDOWN_DEADLINE_MS = 5000;
/* What the agent printed last takes a slower way than the end of its stream. */
static constexpr guint EXPLANATION_DELAY_MS = 300;

struct Sandbox {
    Backend backend;
    const BackendType *type;
    Mounter *mounter;
    GPtrArray *software;
    Agent *agent;
    Guard *guard;
    bool is_ready, is_killed;
    guint change_idle, explanation_timer;

    void (*notify)(BerthNotice kind, const char *text, gpointer data);
    gpointer notify_data;
    Callback on_connected, on_ready, on_failed, on_dead;
};

static void on_hung_up(gpointer data);

static void on_misbehaved(const GError *error, gpointer sandbox)
{
    sandbox_fail(sandbox, error);
}

static void on_set_up(const GError *error, gpointer data)
{
    Sandbox *sandbox = data;
    if (error) {
        sandbox_fail(sandbox, error);
        return;
    }
    sandbox->is_ready = true;
    if (sandbox->guard && sandbox->backend.shares_kernel)
        guard_expect_commands(sandbox->guard);
    callback_run(callback_take(&sandbox->on_ready), nullptr);
}

static void connect_agent(Sandbox *sandbox)
{
    static const AgentHandlers handlers = {on_hung_up, on_misbehaved};
    Backend *backend = &sandbox->backend;
    g_autoptr(GError) error = nullptr;
    sandbox->agent =
        agent_new(g_steal_fd(&backend->agent_fd), backend->shares_kernel, &handlers, sandbox, &error);
    if (!sandbox->agent) {
        sandbox_fail(sandbox, error);
        return;
    }
    agent_call(sandbox->agent, MSG_SETUP, record_pack(backend->setup), (Callback){on_set_up, sandbox});
    mounter_start(sandbox->mounter);
    callback_run(callback_take(&sandbox->on_connected), nullptr);
}

static void fail_waiters(Sandbox *sandbox, const GError *error)
{
    if (sandbox->agent)
        agent_close(sandbox->agent, error);
    callback_run(callback_take(&sandbox->on_ready), error);
    callback_run(callback_take(&sandbox->on_connected), error);
}

static gboolean handle_change(gpointer data)
{
    Sandbox *sandbox = data;
    sandbox->change_idle = 0;
    if (sandbox->backend.failure) {
        /* A copy, because a waiter may free the sandbox. */
        g_autoptr(GError) failure = g_error_copy(sandbox->backend.failure);
        g_debug("the sandbox has failed: %s", failure->message);
        if (sandbox->agent)
            callback_run(callback_take(&sandbox->on_failed), failure);
        fail_waiters(sandbox, failure);
    } else if (sandbox->on_connected.func && sandbox->backend.agent_fd >= 0) {
        connect_agent(sandbox);
    }
    return G_SOURCE_REMOVE;
}

static void on_backend_changed(gpointer data)
{
    Sandbox *sandbox = data;
    if (!sandbox->change_idle && !sandbox->is_killed)
        sandbox->change_idle = g_idle_add_full(G_PRIORITY_DEFAULT, handle_change, sandbox, nullptr);
}

static void on_backend_notice(BerthNotice kind, const char *text, gpointer data)
{
    const Sandbox *sandbox = data;
    if (sandbox->notify)
        sandbox->notify(kind, text, sandbox->notify_data);
}

static gboolean explain_hang_up(gpointer data)
{
    Sandbox *sandbox = data;
    sandbox->explanation_timer = 0;
    g_autoptr(GError) error = sandbox->type->explain(&sandbox->backend);
    sandbox_fail(sandbox, error);
    return G_SOURCE_REMOVE;
}

static void on_hung_up(gpointer data)
{
    Sandbox *sandbox = data;
    sandbox->explanation_timer = g_timeout_add(EXPLANATION_DELAY_MS, explain_hang_up, sandbox);
}

Sandbox *sandbox_new(const Backend *backend, Callback failed)
{
    Sandbox *sandbox = g_new(Sandbox, 1);
    *sandbox = (Sandbox){
        .backend = *backend,
        .type = backend_type(backend->verdict),
        .mounter = mounter_new(backend->view),
        .notify = backend->notify,
        .notify_data = backend->data,
        .on_failed = failed,
    };
    sandbox->backend.notify = on_backend_notice;
    sandbox->backend.changed = on_backend_changed;
    sandbox->backend.data = sandbox;
    sandbox->software = strings_new();
    sandbox->backend.agent_fd = -1;
    sandbox->backend.guard_socket = -1;
    sandbox->backend.setup = record_new(&setup_type);
    return sandbox;
}

static void on_mounter_idle(const GError *unused, gpointer data)
{
    Sandbox *sandbox = data;
    Backend *backend = &sandbox->backend;
    g_clear_pointer(&backend->view, view_free);
    if (backend->state)
        sandbox->type->clean_up(backend);
    g_clear_pointer(&sandbox->guard, guard_free);
    callback_run(callback_take(&sandbox->on_dead), nullptr);
}

void sandbox_kill(Sandbox *sandbox, Callback done)
{
    g_autoptr(GError) stopped = stopped_error_new();
    sandbox->is_killed = true;
    sandbox->on_dead = done;
    g_clear_handle_id(&sandbox->change_idle, g_source_remove);
    g_clear_handle_id(&sandbox->explanation_timer, g_source_remove);
    fail_waiters(sandbox, stopped);
    mounter_kill(sandbox->mounter, (Callback){on_mounter_idle, sandbox});
}

void sandbox_free(Sandbox *sandbox)
{
    Backend *backend = &sandbox->backend;
    if (!sandbox->is_killed)
        sandbox_kill(sandbox, (Callback){});
    g_clear_pointer(&sandbox->agent, agent_free);
    mounter_free(sandbox->mounter);
    g_ptr_array_unref(sandbox->software);
    close_fd(&backend->agent_fd);
    close_fd(&backend->guard_socket);
    record_free(backend->setup);
    g_clear_error(&backend->failure);
    g_free(sandbox);
}

bool sandbox_start(Sandbox *sandbox, GError **error)
{
    Backend *backend = &sandbox->backend;
    if (!sandbox->type->start(backend, error))
        return false;
    if (backend->guard_socket < 0)
        return true;
    sandbox->guard =
        guard_new(backend->guard_level, g_steal_fd(&backend->guard_socket), backend->shares_root);
    /* The lowest level is optional, so no start waits for it. */
    return backend->guard_level == GUARD_SPECIAL_FILES || guard_wait_for_listener(sandbox->guard, error);
}

void sandbox_connect(Sandbox *sandbox, const GPtrArray *mounts, Callback done)
{
    Backend *backend = &sandbox->backend;
    backend->setup->has_image = backend->has_image;
    backend->setup->uid = geteuid();
    backend->setup->gid = getegid();
    FOR_EACH (const char, path, mounts)
        strings_add(backend->setup->mounts, path, nullptr);
    sandbox->on_connected = done;
    on_backend_changed(sandbox);
}

void sandbox_wait_ready(Sandbox *sandbox, Callback done)
{
    g_autoptr(GError) stopped = sandbox->is_killed ? stopped_error_new() : nullptr;
    if (sandbox->backend.failure)
        callback_run(done, sandbox->backend.failure);
    else if (sandbox->is_ready || stopped)
        callback_run(done, stopped);
    else
        sandbox->on_ready = done;
}

typedef struct {
    Agent *agent;
    GVariant *paths;
    Callback done;
} Mounting;

static void on_attached(const GError *error, gpointer data)
{
    g_autofree Mounting *mounting = data;
    g_autoptr(GVariant) paths = mounting->paths;
    if (error || g_variant_n_children(paths) == 0)
        callback_run(mounting->done, error);
    else
        agent_call(mounting->agent, MSG_MOUNT, paths, mounting->done);
}

void sandbox_mount(Sandbox *sandbox, GPtrArray *layers, GPtrArray *mounts, Callback done)
{
    GVariant *paths = g_variant_new_bytestring_array((const char *const *)strings_get(mounts), mounts->len);
    Mounting *mounting = g_new(Mounting, 1);
    *mounting = (Mounting){sandbox->agent, g_variant_ref_sink(paths), done};
    mounter_attach(sandbox->mounter, layers, (Callback){on_attached, mounting});
}

void sandbox_shut_down(Sandbox *sandbox, Callback done)
{
    agent_call_within(sandbox->agent, SHUTDOWN_DEADLINE_MS, MSG_SHUTDOWN, nullptr, done);
}

void sandbox_fail(Sandbox *sandbox, const GError *error)
{
    if (sandbox->is_killed)
        return;
    backend_fail(&sandbox->backend, g_error_copy(error));
}

const GError *sandbox_failure(const Sandbox *sandbox)
{
    return sandbox->backend.failure;
}

Backend *sandbox_backend(Sandbox *sandbox)
{
    return &sandbox->backend;
}

Mounter *sandbox_mounter(const Sandbox *sandbox)
{
    return sandbox->mounter;
}

GPtrArray *sandbox_software(const Sandbox *sandbox)
{
    return sandbox->software;
}

Agent *sandbox_agent(const Sandbox *sandbox)
{
    return sandbox->agent;
}

Guard *sandbox_guard(const Sandbox *sandbox)
{
    return sandbox->guard;
}
