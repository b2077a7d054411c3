/* Starts one command or file tool, in a session of its own, on pipes or a terminal. */
#pragma once

#include "guest-agent/worker.h"

typedef struct {
    pid_t pid;            /* which is also that of its session */
    pid_t group;          /* another under a leader */
    int stops;            /* readable when the command has stopped; -1 without a leader */
    int stdio[3];         /* the runner's ends; -1 where there is none */
    WorkerReport *report; /* of a file tool */
} Child;

/* Returns once the program runs, so the error tells why it could not. */
[[nodiscard]] bool spawn_command(const Command *command, Child *child, GError **error);
