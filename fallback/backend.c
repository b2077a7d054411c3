#include "fallback/backend.h"

#include "backend/bwrap-args.h"
#include "backend/output.h"
#include "fallback/cgroup.h"
#include "util/places.h"

#define CGROUP_REMEDY "systemd-run --user --scope berth ..."

typedef struct {
    Output *output;
    char *cgroup;
} State;

static void check_cgroups(Gate *gate, Check *check)
{
    g_autoptr(GError) error = nullptr;
    g_autofree char *parent = cgroup_find_parent(&(Limits){.memory = 1, .cpus = 1, .pids = 1}, &error);
    if (parent)
        check_set(check, STATUS_PASS, nullptr, "%s is delegated, with memory, cpu and pids", parent);
    else
        check_set(check, STATUS_WARN, g_strdup(CGROUP_REMEDY),
                  "%s, so not every limit works in the namespace sandbox", error->message);
}

static const CheckType cgroups_check = {"cgroups", 300, check_cgroups};
static const CheckType *const checks[] = {&cgroups_check, nullptr};

static bool is_allowed(const Policy *policy)
{
    return policy->allow_namespace;
}

static bool admit(Gate *gate, const BackendRequest *request, Verdict *verdict, Refusal *refusal)
{
    const Policy *policy = gate->policy;
    if (!is_allowed(policy))
        return policy_refuse(&refusal->error, "allow-namespace", "the namespace sandbox");
    verdict->transport = "socketpair";

    const Limits caps = {.memory = policy->max_memory, .cpus = policy->max_cpus};
    if (!caps.memory && !caps.cpus)
        return true;
    g_autoptr(GError) cause = nullptr;
    g_autofree char *parent = cgroup_find_parent(&caps, &cause);
    if (parent)
        return true;
    g_autofree char *what = g_strdup_printf(
        "a namespace sandbox without limits, and %s; use a VM, or " CGROUP_REMEDY, cause->message);
    return policy_refuse(&refusal->error, caps.memory ? "max-memory" : "max-cpus", what);
}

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

/* The option of the first limit that is set, or NULL. */
static const char *first_limit(const Limits *limits)
{
    if (limits->memory)
        return "--memory";
    if (limits->cpus)
        return "--cpus";
    return limits->pids ? "--pids" : nullptr;
}

static bool make_cgroup(const Limits *limits, State *state, GError **error)
{
    const char *option = first_limit(limits);
    if (!option)
        return true;
    g_autoptr(GError) cause = nullptr;
    state->cgroup = cgroup_create(limits, &cause);
    if (state->cgroup)
        return true;
    return fail(
        error, BERTH_ERROR_FAILED,
        "the namespace sandbox cannot enforce %s: %s; use a VM, or a delegated cgroup v2 (" CGROUP_REMEDY ")",
        option, cause->message);
}

static bool start(Backend *backend, GError **error)
{
    static const OutputHandlers handlers = {.ended = on_ended};
    State *state = g_new0(State, 1);
    backend->state = state;
    Limits limits = backend->limits;
    if (!limits.memory)
        limits.memory = backend->caps.memory;
    if (!limits.cpus)
        limits.cpus = backend->caps.cpus;
    if (!make_cgroup(&limits, state, error))
        return false;
    int ends[2];
    if (!make_socket_pair(ends, error))
        return false;
    backend->agent_fd = ends[0];
    backend->shares_kernel = true;
    backend->shares_root = "";
    backend->limits_memory = limits.memory > 0;
    backend->setup->scratch_size = limits.memory;
    backend->transport = backend->verdict->transport;

    g_autofree char *agent = helper_path("berth-agent");
    g_autoptr(Launch) launch = record_new(&launch_type);
    bwrap_args_for_agent(launch->argv, gate_bwrap(backend->gate), agent);
    launch->guard = backend->guard_level;
    launch->cgroup = g_strdup(state->cgroup);
    int output = backend_launch(backend, launch, ends[1], error);
    if (output < 0)
        return false;
    state->output = output_new(output, "bubblewrap", &handlers, backend);
    return true;
}

static void clean_up(Backend *backend)
{
    State *state = backend->state;
    g_clear_pointer(&state->output, output_free);
    if (state->cgroup)
        cgroup_remove(state->cgroup);
    g_free(state->cgroup);
    g_free(state);
}

const BackendType namespace_backend = {
    .rules =
        {
            .kind = BACKEND_NAMESPACE,
            .noun = "namespace sandbox",
            .name = "the namespace sandbox",
            .checks = checks,
            .is_allowed = is_allowed,
            .admit = admit,
        },
    .reaches_host_sockets = true,
    .start = start,
    .explain = explain,
    .clean_up = clean_up,
};
