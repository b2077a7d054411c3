/*
 * Runs a blocking call for its _async twin, which data/libberth/async_calls.py writes at build time. Each
 * call gets a thread of its own: with a pool, calls that wait for a person would hold up the others.
 */
#include "lib/private.h"

typedef struct {
    GTask *task;
    AsyncFunc run;
} Job;

static gpointer run_job(gpointer data)
{
    g_autofree Job *job = data;
    g_autoptr(GTask) task = job->task;
    GError *error = nullptr;
    notify_in_context(g_task_get_context(task));
    job->run(g_task_get_source_object(task), g_task_get_task_data(task), g_task_get_cancellable(task),
             &error);
    if (error)
        g_task_return_error(task, error);
    else
        g_task_return_boolean(task, true);
    return nullptr;
}

void async_start(gpointer self, AsyncFunc run, gpointer call, GDestroyNotify free_call,
                 GCancellable *cancellable, GAsyncReadyCallback callback, gpointer user_data)
{
    Job *job = g_new(Job, 1);
    *job = (Job){g_task_new(self, cancellable, callback, user_data), run};
    /* A call that took effect says so, also if it was cancelled meanwhile. */
    g_task_set_check_cancellable(job->task, false);
    g_task_set_task_data(job->task, call, free_call);
    GError *error = nullptr;
    GThread *thread = g_thread_try_new("berth", run_job, job, &error);
    if (thread) {
        g_thread_unref(thread);
        return;
    }
    g_task_return_error(job->task, error);
    g_object_unref(job->task);
    g_free(job);
}

gpointer async_finish(GAsyncResult *result, GError **error)
{
    if (!g_task_propagate_boolean(G_TASK(result), error))
        return nullptr;
    return g_task_get_task_data(G_TASK(result));
}
