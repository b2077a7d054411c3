#include "qemu/activity.h"

#include <sys/syscall.h>

/* The calls in which bubblewrap and both virtiofsds wait for work. */
static const long idle_calls[] = {
    SYS_ppoll, SYS_epoll_pwait, SYS_futex, SYS_recvmsg, SYS_wait4,
#ifdef SYS_poll
    SYS_poll,  SYS_epoll_wait,
#endif
};

/* NULL when it cannot be read, as when the thread has ended. */
static char *read_file(const char *folder, const char *name, gsize *size)
{
    g_autofree char *path = path_join(folder, name);
    char *text;
    return g_file_get_contents(path, &text, size, nullptr) ? text : nullptr;
}

static ActivityKind kind_of_sleep(const char *thread)
{
    /* The call's number and arguments; or "-1" in a page fault; or "running". */
    g_autofree char *text = read_file(thread, "syscall", nullptr);
    if (!text)
        return ACTIVITY_UNKNOWN;
    if (!g_ascii_isdigit(*text))
        return ACTIVITY_WORKING;
    long number = (long)g_ascii_strtoll(text, nullptr, 10);
    /* After a stop and a continue, poll() and futex() go on under this number. No call on a file does. */
    if (number == SYS_restart_syscall)
        return ACTIVITY_IDLE;
    for (gsize i = 0; i < G_N_ELEMENTS(idle_calls); i++)
        if (number == idle_calls[i])
            return ACTIVITY_IDLE;
    return ACTIVITY_WORKING;
}

static ActivityKind kind_of_thread(const char *thread)
{
    /* The state follows the name, which is in parentheses and may itself hold any character. */
    g_autofree char *text = read_file(thread, "stat", nullptr);
    const char *end_of_name = text ? g_strrstr(text, ") ") : nullptr;
    if (!end_of_name)
        return ACTIVITY_UNKNOWN;
    switch (end_of_name[strlen(") ")]) {
    case 'S':
        return kind_of_sleep(thread);
    case 'T':
    case 't':
        return ACTIVITY_STOPPED;
    default:
        return ACTIVITY_WORKING;
    }
}

static void add_thread(Activity *activity, const char *thread)
{
    g_autofree char *status = path_join(thread, "status");
    ActivityKind kind = kind_of_thread(thread);
    activity->kind = MAX(activity->kind, kind);
    activity->context_switches += read_counter(status, "voluntary_ctxt_switches:");
    activity->context_switches += read_counter(status, "nonvoluntary_ctxt_switches:");
}

typedef struct {
    GString *command_line; /* as /proc gives it */
    bool found;
    Activity activity;
} Search;

static bool has_command_line(const char *process, const GString *wanted)
{
    gsize size = 0;
    g_autofree char *text = read_file(process, "cmdline", &size);
    return text && size == wanted->len && memcmp(text, wanted->str, size) == 0;
}

static void visit_process(Search *search, const char *pid, bool is_counted);

static void visit_children(Search *search, const char *thread, bool are_counted)
{
    g_autofree char *list = read_file(thread, "children", nullptr);
    if (!list) {
        if (are_counted)
            search->activity.kind = MAX(search->activity.kind, ACTIVITY_UNKNOWN);
        return;
    }
    g_auto(GStrv) children = g_strsplit(g_strchomp(list), " ", -1);
    for (char **child = children; *child; child++)
        visit_process(search, *child, are_counted);
}

static void visit_process(Search *search, const char *pid, bool is_counted)
{
    g_autofree char *process = path_join("/proc", pid);
    if (!is_counted && has_command_line(process, search->command_line)) {
        search->found = true;
        is_counted = true;
    }
    g_autofree char *tasks = path_join(process, "task");
    g_autoptr(GDir) threads = g_dir_open(tasks, 0, nullptr);
    if (!threads && is_counted)
        search->activity.kind = MAX(search->activity.kind, ACTIVITY_UNKNOWN);
    for (const char *name; threads && (name = g_dir_read_name(threads));) {
        g_autofree char *thread = path_join(tasks, name);
        if (is_counted)
            add_thread(&search->activity, thread);
        visit_children(search, thread, is_counted);
    }
}

Activity activity_sample(GPtrArray *argv)
{
    g_autoptr(GString) command_line = g_string_new(nullptr);
    FOR_EACH (const char, word, argv)
        g_string_append_len(command_line, word, (gssize)strlen(word) + 1);
    Search search = {.command_line = command_line};
    visit_process(&search, "self", false);
    return search.found ? search.activity : (Activity){.kind = ACTIVITY_UNKNOWN};
}
