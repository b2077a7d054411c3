/* The types of the enums that errors and signals carry, and the signal "notice". */
#include "lib/private.h"

#define ERROR_CODE(name, nick) G_DEFINE_ENUM_VALUE(BERTH_ERROR_##name, nick)

/* The nicks of errors are their stable codes. */
G_DEFINE_ENUM_TYPE(BerthError, berth_error, ERROR_CODE(FAILED, "failed"), ERROR_CODE(INVALID, "invalid"),
                   ERROR_CODE(NOT_FOUND, "not-found"), ERROR_CODE(EXISTS, "exists"), ERROR_CODE(BUSY, "busy"),
                   ERROR_CODE(CONFLICT, "conflict"), ERROR_CODE(POLICY, "policy"),
                   ERROR_CODE(UNAVAILABLE, "unavailable"), ERROR_CODE(NO_NAMESPACES, "no-namespaces"),
                   ERROR_CODE(BROKEN, "broken"), ERROR_CODE(PROTOCOL, "protocol"),
                   ERROR_CODE(STOPPED, "stopped"), ERROR_CODE(COMMAND_NOT_FOUND, "command-not-found"),
                   ERROR_CODE(NOT_EXECUTABLE, "not-executable"), ERROR_CODE(DENIED, "denied"),
                   ERROR_CODE(READ_ONLY, "read-only"), ERROR_CODE(NOT_A_FILE, "not-a-file"),
                   ERROR_CODE(NO_MATCH, "no-match"), ERROR_CODE(AMBIGUOUS, "ambiguous"),
                   ERROR_CODE(TOO_LARGE, "too-large"), ERROR_CODE(NO_SPACE, "no-space"),
                   ERROR_CODE(PENDING, "pending"), ERROR_CODE(REJECTED, "rejected"),
                   ERROR_CODE(EXPIRED, "expired"))

G_DEFINE_ENUM_TYPE(BerthNotice, berth_notice, G_DEFINE_ENUM_VALUE(BERTH_NOTICE_INFO, "info"),
                   G_DEFINE_ENUM_VALUE(BERTH_NOTICE_WARNING, "warning"),
                   G_DEFINE_ENUM_VALUE(BERTH_NOTICE_PROGRESS, "progress"),
                   G_DEFINE_ENUM_VALUE(BERTH_NOTICE_STAGE, "stage"),
                   G_DEFINE_ENUM_VALUE(BERTH_NOTICE_STARTED, "started"),
                   G_DEFINE_ENUM_VALUE(BERTH_NOTICE_REFUSED, "refused"),
                   G_DEFINE_ENUM_VALUE(BERTH_NOTICE_REQUESTED, "requested"),
                   G_DEFINE_ENUM_VALUE(BERTH_NOTICE_SUSPENDED, "suspended"))

G_DEFINE_ENUM_TYPE(BerthState, berth_state, G_DEFINE_ENUM_VALUE(BERTH_STATE_ABSENT, "absent"),
                   G_DEFINE_ENUM_VALUE(BERTH_STATE_STOPPED, "stopped"),
                   G_DEFINE_ENUM_VALUE(BERTH_STATE_RUNNING, "running"),
                   G_DEFINE_ENUM_VALUE(BERTH_STATE_BROKEN, "broken"))

typedef struct {
    GObject *source;
    BerthNotice kind;
    char *text;
} Notice;

static GPrivate notice_context;

void add_notice_signal(gpointer class)
{
    g_signal_new("notice", G_TYPE_FROM_CLASS(class), G_SIGNAL_RUN_LAST, 0, nullptr, nullptr, nullptr,
                 G_TYPE_NONE, 2, berth_notice_get_type(), G_TYPE_STRING);
}

void notify_in_context(GMainContext *context)
{
    g_private_set(&notice_context, context);
}

static gboolean emit(gpointer data)
{
    g_autofree Notice *notice = data;
    g_signal_emit_by_name(notice->source, "notice", notice->kind, notice->text);
    g_object_unref(notice->source);
    g_free(notice->text);
    return G_SOURCE_REMOVE;
}

void notify(gpointer source, BerthNotice kind, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    g_autofree char *text = g_strdup_vprintf(format, args);
    va_end(args);
    Notice *notice = g_new(Notice, 1);
    *notice = (Notice){g_object_ref(source), kind, printable(text)};
    GMainContext *context = g_private_get(&notice_context);
    if (!context || (BERTH_IS_WORKSPACE(source) && BERTH_WORKSPACE(source)->notifies_at_once)) {
        emit(notice);
        return;
    }
    /* At the priority of the call's own result, which it so precedes. */
    g_autoptr(GSource) idle = g_idle_source_new();
    g_source_set_priority(idle, G_PRIORITY_DEFAULT);
    g_source_set_callback(idle, emit, notice, nullptr);
    g_source_attach(idle, context);
}
