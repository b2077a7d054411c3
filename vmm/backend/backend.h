/*
 * A backend starts the agent around the view, and hands back a stream to it. All that differs between
 * backends is in a BackendType, so no other code asks which one it has. A new backend is a folder that
 * defines one, and a line in keeper/backends.c.
 */
#pragma once

#include "gate/gate.h"
#include "view/view.h"

typedef struct Backend Backend;

typedef struct {
    BackendRules rules;        /* first, so that a verdict leads back to the type */
    bool keeps_spares;         /* it is slow to start, so the next one is started ahead of need */
    bool is_sticky;            /* a workspace that has run on it never falls back to a weaker one */
    bool reaches_host_sockets; /* a socket or named pipe in a share leads to the host's end of it */

    /* Does not wait for the agent. Once `agent_fd` is set, the backend must not call the view again. */
    bool (*start)(Backend *backend, GError **error);
    /* The agent's stream has closed: the error that tells why, as far as that is known by now. */
    GError *(*explain)(Backend *backend);
    /* Called when everything under the view is dead, if `start` has set a state. */
    void (*clean_up)(Backend *backend);

    /* These two may be NULL. See the functions of the same names below. */
    void (*note_started)(Backend *backend);
    bool (*note_failed_start)(Backend *backend, const GError *error);
} BackendType;

/* 0 is no limit. */
typedef struct {
    guint64 memory;
    guint cpus, pids;
} Limits;

/* One sandbox of a backend. */
struct Backend {
    /* Given. */
    Gate *gate;
    const Verdict *verdict;
    View *view;
    Limits limits; /* those that were asked for */
    Limits caps;   /* the policy's, which apply where none was */
    bool has_image;
    GuardLevel guard_level;
    bool may_boot_again;
    void (*notify)(BerthNotice kind, const char *text, gpointer data);
    /* Called when `agent_fd` or `failure` is set after `start`. It must not free the backend. May be NULL. */
    void (*changed)(gpointer data);
    gpointer data;

    /* Set by the backend, in `start` or later from the main loop. */
    int agent_fd;
    bool shares_kernel; /* descriptors pass to the agent, and its clock is the host's */
    bool limits_memory;
    const char *transport;
    int guard_socket;        /* stays -1 if it needs no guard at that level */
    const char *shares_root; /* for guard_new() */
    Setup *setup;
    GError *failure;
    bool wants_another_boot; /* its failure was a matter of chance, before anything ran */
    gpointer state;
};

const BackendType *backend_type(const Verdict *verdict);
/* For the doctor, which starts a backend whatever the policy and the checks say. */
Verdict backend_trial_verdict(const BackendType *type);

/* Lets the backend remember that it works on this host. */
void backend_note_started(Backend *backend);
/*
 * Lets it remember that it does not, if `error` shows that. True when the gate would now choose another, so
 * that the caller should end this sandbox and decide again.
 */
[[nodiscard]] bool backend_note_failed_start(Backend *backend, const GError *error);

/* Takes `error`, which counts only if it is the first. */
void backend_fail(Backend *backend, GError *error);
/* Takes the agent's stream, which has come after `start`. */
void backend_set_agent(Backend *backend, int fd);
/* view_launch() in the backend's view, with a line in the debug log. A guarded launch sets `guard_socket`.
 */
int backend_launch(Backend *backend, const Launch *launch, int inherited_fd, GError **error);
