/* A backend starts the agent around the view, and hands back a stream to it. Nothing else differs between
 * them. */
#pragma once

#include "gate/cgroup.h"
#include "gate/gate.h"
#include "view/view.h"

typedef struct Backend Backend;

typedef struct {
    bool (*start)(Backend *backend, GError **error);
    /* The agent's stream has closed: the error that tells why, as far as that is known by now. */
    GError *(*explain)(Backend *backend);
    /* Called when everything under the view is dead. */
    void (*clean_up)(Backend *backend);
} BackendType;

extern const BackendType namespace_backend, vm_backend;

struct Backend {
    /* Given. */
    Gate *gate;
    const Verdict *verdict;
    View *view;
    Limits limits; /* 0 where none was asked for */
    Limits caps;   /* the policy's, which apply where none was */
    bool has_image;
    bool guarded; /* whether nodelete must be enforceable */
    bool may_boot_again;
    void (*notify)(BerthNotice kind, const char *text, gpointer data);
    gpointer data;

    /* Set by the backend, in `start` or later from the main loop. */
    int agent_fd;
    bool shares_kernel; /* descriptors pass to the agent, and its clock is the host's */
    bool limits_memory;
    const char *transport;
    int guard_listener;
    Setup *setup;
    GError *failure;
    bool kvm_is_at_fault;
    bool wants_another_boot; /* its failure was a matter of chance, before anything ran */
    gpointer state;
};

/* Takes `error`, which counts only if it is the first. */
static inline void backend_fail(Backend *backend, GError *error)
{
    if (backend->failure)
        g_error_free(error);
    else
        backend->failure = error;
}
