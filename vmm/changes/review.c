#include "changes/review.h"

#include "changes/journal.h"
#include "util/places.h"
#include "wire/channel.h"

#include <sys/socket.h>
#include <sys/wait.h>

const RecordType review_request_type = {
    sizeof(ReviewRequest),
    (const Field[]){
        FIELD(ReviewRequest, action),
        FIELD(ReviewRequest, workspace),
        RECORDS(ReviewRequest, shares, &share_type),
        FIELD(ReviewRequest, paths),
        FIELD(ReviewRequest, force),
        FIELD(ReviewRequest, format),
        {},
    },
};

ReviewRequest *review_request_new(ReviewAction action, const char *workspace, const char *const *paths)
{
    ReviewRequest *request = record_new(&review_request_type);
    request->action = action;
    request->workspace = g_strdup(workspace);
    for (; paths && *paths; paths++)
        strings_add(request->paths, *paths, nullptr);
    return request;
}

static Channel *start_worker(GPid *pid, GError **error)
{
    int ends[2];
    if (!make_socket_pair(ends, error))
        return nullptr;
    g_autoptr(Channel) channel = channel_new(ends[0], true);
    auto_fd far_end = ends[1];
    g_autofree char *program = helper_path("berth-keeper");
    const char *argv[] = {program, REVIEW_WORKER_OPTION, nullptr};
    /* The worker closes the other descriptors itself, which lets GLib start it without a fork. */
    GSpawnFlags flags =
        G_SPAWN_DO_NOT_REAP_CHILD | G_SPAWN_LEAVE_DESCRIPTORS_OPEN | G_SPAWN_STDOUT_TO_DEV_NULL;
    g_debug("starting %s %s", program, REVIEW_WORKER_OPTION);
    if (!g_spawn_async_with_pipes_and_fds(nullptr, argv, nullptr, flags, nullptr, nullptr, -1, -1, -1,
                                          &far_end, &(int){INHERITED_FD}, 1, pid, nullptr, nullptr, nullptr,
                                          error))
        return nullptr;
    return g_steal_pointer(&channel);
}

static bool send_request(Channel *channel, const ReviewRequest *request, int output, GError **error)
{
    g_autoptr(GVariant) packed = g_variant_ref_sink(record_pack(request));
    if (g_variant_get_size(packed) > FRAME_MAX_SIZE)
        return fail(error, BERTH_ERROR_TOO_LARGE,
                    "the paths come to more than 4 MiB; name the folders above them");
    int copy = output >= 0 ? fcntl(output, F_DUPFD_CLOEXEC, 0) : -1;
    if (output >= 0 && copy < 0)
        return fail_errno(error, "cannot write the diff");
    return channel_send(channel, MSG_RESULT, packed, &copy, copy >= 0, error);
}

/* The worker takes the end of its input as the word to stop, and still answers. */
static bool receive(Channel *channel, int *cancel_fd, Message *message, GError **error)
{
    g_autoptr(GError) cause = nullptr;
    if (channel_receive(channel, message, *cancel_fd, &cause))
        return true;
    if (cause->code != BERTH_ERROR_STOPPED)
        return fail(error, BERTH_ERROR_BROKEN, "berth's worker for review shares was killed; try again");
    *cancel_fd = -1;
    shutdown(channel_fd(channel), SHUT_WR);
    return receive(channel, cancel_fd, message, error);
}

static bool await_answer(Channel *channel, ReviewRequest *request, const ReviewCaller *caller, GError **error)
{
    g_auto(Message) message = {};
    for (int cancel_fd = caller->cancel_fd;; message_clear(&message)) {
        if (!receive(channel, &cancel_fd, &message, error))
            return false;
        if (message.type != MSG_NOTICE)
            break;
        guint kind;
        const char *text;
        g_variant_get(message.body, "(u&s)", &kind, &text);
        if (caller->notify)
            caller->notify(kind, text, caller->data);
    }
    if (message.type == MSG_ERROR) {
        g_propagate_error(error, error_from_body(message.body));
        return false;
    }
    g_autoptr(ReviewRequest) answer = record_unpack(&review_request_type, message.body);
    g_ptr_array_unref(request->shares);
    request->shares = g_ptr_array_ref(answer->shares);
    return true;
}

bool review_run(ReviewRequest *request, const ReviewCaller *caller, GError **error)
{
    GPid pid;
    Channel *channel = start_worker(&pid, error);
    if (!channel)
        return false;
    bool done = send_request(channel, request, caller->output, error);
    if (done)
        done = await_answer(channel, request, caller, error);
    channel_free(channel);
    TEMP_FAILURE_RETRY(waitpid(pid, nullptr, 0));
    return done;
}

static bool run_for_share(ReviewAction action, const Store *store, const Share *share, GError **error)
{
    g_autoptr(ReviewRequest) request = review_request_new(action, store->name, nullptr);
    g_ptr_array_add(request->shares, record_copy(share));
    return review_run(request, &(ReviewCaller){.output = -1, .cancel_fd = -1}, error);
}

bool review_prepare(const Store *store, const Share *share, GError **error)
{
    return run_for_share(REVIEW_PREPARE, store, share, error);
}

bool review_check_settled(const Store *store, const Share *share, GError **error)
{
    return run_for_share(REVIEW_CHECK, store, share, error);
}

bool review_recover(const Store *store, GError **error)
{
    g_autofree char *reviews = store_file(store, STORE_REVIEWS);
    g_autoptr(GPtrArray) names = names_in_folder(reviews);
    FOR_EACH (const char, name, names) {
        g_autofree char *journal = g_build_filename(reviews, name, JOURNAL_FILE, nullptr);
        if (access(journal, F_OK) < 0)
            continue;
        g_autoptr(ReviewRequest) request = review_request_new(REVIEW_RECOVER, store->name, nullptr);
        return review_run(request, &(ReviewCaller){.output = -1, .cancel_fd = -1}, error);
    }
    return true;
}
