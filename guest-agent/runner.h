/*
 * The runner starts commands, carries their streams, signals them and reaps them. It is PID 1 of a scope, or
 * for an escalation the subreaper of one command on the host.
 */
#pragma once

/* Serves requests on the channel `fd`. When that closes, it kills all that it has started. */
[[noreturn]] void runner_serve(int fd, bool is_confined);
