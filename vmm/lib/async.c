/* The _async twins. Each runs its blocking call in a thread of its own: a pool would let slow calls hold up
 * others. */
#include "lib/private.h"

typedef struct Call Call;

struct Call {
    gpointer (*work)(gpointer self, Call *call, GCancellable *cancellable, GError **error);
    GDestroyNotify free_result;

    BerthOptions *options;
    char *text, *other_text;
    GStrv list;
    gsize number;
    gboolean flag;
    GBytes *input, *output, *errors;
    int status;
};

static void call_free(gpointer data)
{
    Call *call = data;
    g_clear_object(&call->options);
    g_free(call->text);
    g_free(call->other_text);
    g_strfreev(call->list);
    g_bytes_unref(call->input);
    g_bytes_unref(call->output);
    g_bytes_unref(call->errors);
    g_free(call);
}

static gpointer run_call(gpointer data)
{
    g_autoptr(GTask) task = data;
    Call *call = g_task_get_task_data(task);
    GError *error = nullptr;
    notify_in_context(g_task_get_context(task));
    gpointer result = call->work(g_task_get_source_object(task), call, g_task_get_cancellable(task), &error);
    if (error)
        g_task_return_error(task, error);
    else
        g_task_return_pointer(task, result, call->free_result);
    return nullptr;
}

static void start(gpointer self, Call call, GCancellable *cancellable, GAsyncReadyCallback callback,
                  gpointer user_data)
{
    GTask *task = g_task_new(self, cancellable, callback, user_data);
    GError *error = nullptr;
    /* A call that took effect says so, also if it was cancelled meanwhile. */
    g_task_set_check_cancellable(task, false);
    g_task_set_task_data(task, g_memdup2(&call, sizeof call), call_free);
    GThread *thread = g_thread_try_new("berth", run_call, task, &error);
    if (thread) {
        g_thread_unref(thread);
        return;
    }
    g_task_return_error(task, error);
    g_object_unref(task);
}

static gpointer watched(BerthProcess *process)
{
    if (process)
        process_watch(process);
    return process;
}

#define OPTIONS .options = options ? berth_options_copy(options) : nullptr
#define TEXT(value) .text = g_strdup(value)
#define LIST(value) .list = g_strdupv((char **)(value))
#define CALL_LIST (const char *const *)call->list
#define EXPAND(...) __VA_ARGS__

/* The three lists are the call's parameters, how they are kept, and how they are passed on. */
/* NOLINTBEGIN(bugprone-macro-parentheses) */
#define ASYNC(name, self, freer, parameters, kept, passed)                                                   \
    static gpointer name##_work(gpointer object, Call *call, GCancellable *cancellable, GError **error)      \
    {                                                                                                        \
        return (gpointer)(gintptr)name(object, EXPAND passed cancellable, error);                            \
    }                                                                                                        \
    void name##_async(EXPAND parameters, GCancellable *cancellable, GAsyncReadyCallback callback,            \
                      gpointer user_data)                                                                    \
    {                                                                                                        \
        start(self, (Call){name##_work, (GDestroyNotify)freer, EXPAND kept}, cancellable, callback,          \
              user_data);                                                                                    \
    }

#define TWIN(Result, take, freer, Self, self, name, parameters, kept, passed)                                \
    ASYNC(name, self, freer, (Self * self EXPAND parameters), kept, passed)                                  \
    Result name##_finish(Self *self, GAsyncResult *result, GError **error)                                   \
    {                                                                                                        \
        return take(g_task_propagate_pointer(G_TASK(result), error));                                        \
    }
/* NOLINTEND(bugprone-macro-parentheses) */

#define BOOLEAN(...) TWIN(gboolean, GPOINTER_TO_INT, nullptr, __VA_ARGS__)
#define STRING(...) TWIN(char *, EXPAND, g_free, __VA_ARGS__)
#define BYTES(...) TWIN(GBytes *, EXPAND, g_bytes_unref, __VA_ARGS__)
#define VARIANT(...) TWIN(GVariant *, EXPAND, g_variant_unref, __VA_ARGS__)
#define PROCESS(name)                                                                                        \
    TWIN(BerthProcess *, watched, g_object_unref, BerthWorkspace, workspace, name,                           \
         (, BerthOptions * options, const char *const *argv), (OPTIONS, LIST(argv)),                         \
         (call->options, CALL_LIST, ))
#define WORKSPACE(name) BerthWorkspace, workspace, berth_workspace_##name
#define HOST(name) BerthHost, host, berth_host_##name

/* clang-format off */
PROCESS(berth_workspace_run)
PROCESS(berth_workspace_exec)
PROCESS(berth_workspace_fs)
BOOLEAN(WORKSPACE(create), (, BerthOptions *options), (OPTIONS), (call->options, ))
BOOLEAN(WORKSPACE(start), (, BerthOptions *options), (OPTIONS), (call->options, ))
BOOLEAN(WORKSPACE(request_folders), (, BerthOptions *options), (OPTIONS), (call->options, ))
BOOLEAN(WORKSPACE(stop), (), (), ())
BOOLEAN(WORKSPACE(remove), (, gboolean force), (.flag = force), (call->flag, ))
BOOLEAN(WORKSPACE(mount), (, const char *source, const char *target, BerthMode mode, gboolean force),
        (TEXT(source), .other_text = g_strdup(target), .number = mode, .flag = force),
        (call->text, call->other_text, (BerthMode)call->number, call->flag, ))
BOOLEAN(WORKSPACE(unmount), (, const char *target, gboolean force),
        (TEXT(target), .flag = force), (call->text, call->flag, ))
BOOLEAN(WORKSPACE(change_hosts), (, BerthHostChange change, const char *const *hosts),
        (.number = change, LIST(hosts)), ((BerthHostChange)call->number, CALL_LIST, ))
BYTES(WORKSPACE(diff), (, const char *const *paths, BerthDiffFormat format),
      (LIST(paths), .number = format), (CALL_LIST, (BerthDiffFormat)call->number, ))
BOOLEAN(WORKSPACE(apply), (, const char *const *paths, gboolean force),
        (LIST(paths), .flag = force), (CALL_LIST, call->flag, ))
BOOLEAN(WORKSPACE(discard), (, const char *const *paths, gboolean force),
        (LIST(paths), .flag = force), (CALL_LIST, call->flag, ))
VARIANT(WORKSPACE(inspect), (), (), ())
STRING(WORKSPACE(read_log), (), (), ())
VARIANT(HOST(diagnose), (, BerthOptions *options, gboolean boot),
        (OPTIONS, .flag = boot), (call->options, call->flag, ))
VARIANT(HOST(list_workspaces), (), (), ())
VARIANT(HOST(list_requests), (), (), ())
BOOLEAN(HOST(decide), (, const char *id, gboolean approve),
        (TEXT(id), .flag = approve), (call->text, call->flag, ))
STRING(HOST(build_guest), (, const char *kernel), (TEXT(kernel)), (call->text, ))
BOOLEAN(HOST(import_image), (, const char *file, const char *name),
        (TEXT(file), .other_text = g_strdup(name)), (call->text, call->other_text, ))
VARIANT(HOST(list_images), (), (), ())
BOOLEAN(HOST(remove_image), (, const char *name), (TEXT(name)), (call->text, ))
ASYNC(berth_process_communicate, process, nullptr, (BerthProcess *process, GBytes *input, gsize most),
      (.input = input ? g_bytes_ref(input) : nullptr, .number = most),
      (call->input, call->number, &call->output, &call->errors, &call->status, ))
/* clang-format on */

gboolean berth_process_communicate_finish(BerthProcess *process, GAsyncResult *result, GBytes **output,
                                          GBytes **errors, int *status, GError **error)
{
    Call *call = g_task_get_task_data(G_TASK(result));
    if (!g_task_propagate_pointer(G_TASK(result), error))
        return false;
    if (output)
        *output = g_steal_pointer(&call->output);
    if (errors)
        *errors = g_steal_pointer(&call->errors);
    if (status)
        *status = call->status;
    return true;
}
