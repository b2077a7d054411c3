#include "backend/backend.h"

const BackendType *backend_type(const Verdict *verdict)
{
    static_assert(offsetof(BackendType, rules) == 0);
    return (const BackendType *)verdict->rules;
}

Verdict backend_trial_verdict(const BackendType *type)
{
    return (Verdict){.backend = type->rules.kind, .rules = &type->rules};
}

void backend_note_started(Backend *backend)
{
    const BackendType *type = backend_type(backend->verdict);
    if (type->note_started)
        type->note_started(backend);
}

bool backend_note_failed_start(Backend *backend, const GError *error)
{
    const BackendType *type = backend_type(backend->verdict);
    if (!type->note_failed_start || !backend->state)
        return false;
    return type->note_failed_start(backend, error);
}

static void report_change(const Backend *backend)
{
    if (backend->changed)
        backend->changed(backend->data);
}

void backend_fail(Backend *backend, GError *error)
{
    if (backend->failure) {
        g_error_free(error);
        return;
    }
    g_debug("the sandbox has failed: %s", error->message);
    backend->failure = error;
    report_change(backend);
}

void backend_set_agent(Backend *backend, int fd)
{
    backend->agent_fd = fd;
    report_change(backend);
}

int backend_launch(Backend *backend, const Launch *launch, int inherited_fd, GError **error)
{
    /* Neither a user's command nor a variable is ever on these command lines: the agent gets them by message.
     */
    g_autofree char *command_line = g_strjoinv(" ", strings_get(launch->argv));
    g_debug("launching %s", command_line);
    return view_launch(backend->view, launch, inherited_fd, &backend->guard_socket, error);
}
