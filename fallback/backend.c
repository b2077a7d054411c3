/* The namespace backend: the agent under bubblewrap, on the host's kernel. */
#include "backend/backend.h"

#include "backend/bwrap-args.h"
#include "backend/output.h"
#include "util/places.h"

typedef struct {
    Output *output;
    char *cgroup;
} State;

static GError *explain(Backend *backend)
{
    const State *state = backend->state;
    const char *last = output_last_line(state->output);
    /* bubblewrap speaks only when it could not build the sandbox. */
    bool refused = g_str_has_prefix(last, "bwrap: ") &&
                   (strstr(last, "not permitted") || strstr(last, "denied") || strstr(last, "namespace"));
    if (refused)
        return g_error_new_literal(BERTH_ERROR, BERTH_ERROR_NO_NAMESPACES, last);
    return g_error_new(BERTH_ERROR, BERTH_ERROR_BROKEN, "the sandbox has ended: %s",
                       *last ? last : "its agent was killed");
}

static void on_ended(Output *output, gpointer backend)
{
    backend_fail(backend, explain(backend));
}

static bool make_cgroup(const Limits *limits, State *state, GError **error)
{
    g_autoptr(GError) cause = nullptr;
    if (!(limits->memory || limits->cpus || limits->pids) || (state->cgroup = cgroup_create(limits, &cause)))
        return true;
    return fail(
        error, BERTH_ERROR_FAILED,
        "the namespace sandbox cannot enforce %s: %s; use a VM, or a delegated cgroup v2 (" CGROUP_REMEDY ")",
        limits->memory ? "--memory"
        : limits->cpus ? "--cpus"
                       : "--pids",
        cause->message);
}

static bool start(Backend *backend, GError **error)
{
    static const OutputHandlers handlers = {.ended = on_ended};
    State *state = backend->state = g_new0(State, 1);
    Limits limits = backend->limits;
    limits.memory = limits.memory ? limits.memory : backend->caps.memory;
    limits.cpus = limits.cpus ? limits.cpus : backend->caps.cpus;
    int ends[2];
    if (!make_cgroup(&limits, state, error) || !make_socket_pair(ends, error))
        return false;
    backend->agent_fd = ends[0];
    backend->shares_kernel = true;
    backend->limits_memory = limits.memory > 0;
    backend->transport = "socketpair";

    g_autofree char *agent = helper_path("berth-agent");
    g_autoptr(Launch) launch = record_new(&launch_type);
    bwrap_args_for_agent(launch->argv, backend->gate->bwrap, agent);
    launch->guarded = backend->guarded;
    launch->cgroup = g_strdup(state->cgroup);
    int output = view_launch(backend->view, launch, ends[1], &backend->guard_listener, error);
    if (output >= 0)
        state->output = output_new(output, "bubblewrap", &handlers, backend);
    return output >= 0;
}

static void clean_up(Backend *backend)
{
    State *state = backend->state;
    g_clear_pointer(&state->output, output_free);
    if (state->cgroup)
        rmdir(state->cgroup);
    g_free(state->cgroup);
    g_free(state);
}

const BackendType namespace_backend = {start, explain, clean_up};
