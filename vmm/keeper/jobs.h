/*
 * The commands and file tools of a running workspace. A job takes one from its client, has it prepared
 * (preparation.h), sends it to its runner, and passes on signals and the deadline. The command's streams do
 * not come through here.
 *
 * A client hears of the exit only when the command's effects are complete: its traffic has left, its grants
 * are withdrawn, its new files are on the host, the triggers that it made are held, and the log has
 * its line.
 */
#pragma once

#include "keeper/approvals.h"
#include "keeper/preparation.h"

typedef struct Jobs Jobs;

typedef struct {
    /* The client's command is detached and has started, so it no longer needs that client. */
    void (*detached)(Client *client, gpointer data);
    /* If not NULL, the workspace is for one command, and this is called when that is done with. */
    void (*only_job_ended)(gpointer data);
} JobsHandlers;

/* Copies `context`, and sets its tools itself. `approvals` is NULL for a throwaway workspace. */
Jobs *jobs_new(const CommandContext *context, Approvals *approvals, JobsHandlers handlers, gpointer data);
void jobs_free(Jobs *jobs);

/* Takes the descriptors of a MSG_SPAWN, and answers the client in the end. */
void jobs_start(Jobs *jobs, Client *client, Message *request);
/* A signal or a terminal's new size. */
void jobs_control(Jobs *jobs, const Client *client, const Message *message);
/* Ends the client's command. */
void jobs_lose_client(Jobs *jobs, const Client *client);

/* The workspace is stopping: commands that have not started never will. */
void jobs_cancel_waiting(Jobs *jobs);
/*
 * The sandbox is dead. Ends the escalations too, and runs `done` when every job has delivered its files. The
 * clients of the commands that this cuts short are left for the keeper to answer.
 */
void jobs_close(Jobs *jobs, const GError *reason, Callback done);
/* Whether the store holds something that a command wrote for the host, and that could not be delivered. */
[[nodiscard]] bool jobs_left_files_in_store(const Jobs *jobs);
