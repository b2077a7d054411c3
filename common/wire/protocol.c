#include "wire/protocol.h"

#include <poll.h>

#define MAX_ERROR_LENGTH 8192

const char *message_body_type(MessageType type)
{
    static const char *const types[N_MESSAGE_TYPES] = {
        [MSG_STREAM_OPEN] = "i",     [MSG_STREAM_CREDIT] = "u",     [MSG_HELLO] = "u",
        [MSG_ERROR] = "(iay)",       [MSG_SPAWN] = "a{sv}",         [MSG_SIGNAL] = "i",
        [MSG_RESIZE] = "(qq)",       [MSG_EXITED] = "(yu)",         [MSG_OPEN] = "a{sv}",
        [MSG_NOTICE] = "(us)",       [MSG_RESULT] = "a{sv}",        [MSG_SHARE] = "(a{sv}b)",
        [MSG_UNSHARE] = "(ayb)",     [MSG_HOLD_REVIEW] = "(ayb)",   [MSG_CHANGE_HOSTS] = "(uaay)",
        [MSG_CLAIM] = "(a{sv}s)",    [MSG_ASK] = "a{sv}",           [MSG_DECIDE] = "(ayb)",
        [MSG_LOOK_UP] = "(uay)",     [MSG_CONNECT] = "(uayq)",      [MSG_HOST_RULES] = "(uaay)",
        [MSG_VERDICT] = "(uayqay)",  [MSG_ROUTES] = "a{sv}",        [MSG_DIAL] = "(uayq)",
        [MSG_SETUP] = "a{sv}",       [MSG_MOUNT] = "aay",           [MSG_RELEASE] = "(ayb)",
        [MSG_SET_CLOCK] = "x",       [MSG_VIEW_POPULATE] = "a{sv}", [MSG_VIEW_LAUNCH] = "a{sv}",
        [MSG_VIEW_ATTACH] = "a{sv}", [MSG_VIEW_DETACH] = "ay",      [MSG_VIEW_REFRESH] = "a{sv}",
        [MSG_DRAIN] = "(ub)",        [MSG_IMAGE_OPEN] = "ay",       [MSG_IMAGE_ENTRY] = "(ayaybuxxu)",
        [MSG_IMAGE_DATA] = "(xay)",  [MSG_IMAGE_ENV] = "aay",       [MSG_RECORDS] = "(uayq)",
        [MSG_RECORDS_FOUND] = "ay",  [MSG_PROBE] = "(uayq)",        [MSG_PROBED] = "b",
    };
    return types[type];
}

GVariant *error_to_body(const GError *error)
{
    return g_variant_new("(i^ay)", error->domain == BERTH_ERROR ? error->code : BERTH_ERROR_FAILED,
                         error->message);
}

GError *error_from_body(GVariant *body)
{
    int code;
    const char *text;
    g_variant_get(body, "(i^&ay)", &code, &text);
    return g_error_new(BERTH_ERROR, code, "%.*s", MAX_ERROR_LENGTH, text);
}

bool secret_expect(int fd, const guint8 *half, int timeout_ms)
{
    gint64 deadline = g_get_monotonic_time() / 1000 + timeout_ms;
    guint8 heard[SECRET_HALF_SIZE];
    for (gsize held = 0; held < sizeof heard;) {
        struct pollfd wanted = {fd, POLLIN, 0};
        gint64 left = deadline - g_get_monotonic_time() / 1000;
        ssize_t count =
            poll(&wanted, 1, (int)MAX(left, 0)) > 0 ? read(fd, heard + held, sizeof heard - held) : 0;
        if (count <= 0)
            return false;
        held += (gsize)count;
    }
    guint8 difference = 0;
    for (gsize i = 0; i < sizeof heard; i++)
        difference |= heard[i] ^ half[i];
    return difference == 0;
}

const RecordType routes_type = {
    sizeof(Routes),
    (const Field[]){
        FIELD(Routes, names),
        FIELD(Routes, any_address),
        FIELD(Routes, addresses),
        FIELD(Routes, any_loopback),
        FIELD(Routes, loopback),
        {},
    },
};

const RecordType setup_type = {
    sizeof(Setup),
    (const Field[]){
        FIELD(Setup, uid),
        FIELD(Setup, gid),
        FIELD(Setup, has_image),
        FIELD(Setup, root),
        FIELD(Setup, scratch_size),
        FIELD(Setup, mounts),
        FIELD(Setup, max_processes),
        FIELD(Setup, max_cached_inodes),
        {},
    },
};

const RecordType software_type = {
    sizeof(Software),
    (const Field[]){
        FIELD(Software, path),
        FIELD(Software, link),
        FIELD(Software, device),
        FIELD(Software, inode),
        {},
    },
};

char *software_path_in_view(const Software *software)
{
    return g_strdup_printf("/" SYSTEM_SOFTWARE "/%" G_GUINT64_FORMAT "-%" G_GUINT64_FORMAT, software->device,
                           software->inode);
}

const RecordType command_type = {
    sizeof(Command),
    (const Field[]){
        FIELD(Command, argv),
        FIELD(Command, env),
        FIELD(Command, workdir),
        FIELD(Command, flags),
        FIELD(Command, rows),
        FIELD(Command, columns),
        FIELD(Command, umask),
        RECORDS(Command, software, &software_type),
        FIELD(Command, first_line),
        FIELD(Command, max_lines),
        FIELD(Command, max_bytes),
        FIELD(Command, old_text),
        FIELD(Command, new_text),
        FIELD(Command, include),
        FIELD(Command, ripgrep),
        FIELD(Command, timeout_ms),
        FIELD(Command, justification),
        FIELD(Command, host_env),
        FIELD(Command, host_directory),
        FIELD(Command, host_path),
        FIELD(Command, allow_read),
        FIELD(Command, allow_write),
        FIELD(Command, allow_hosts),
        RECORDS(Command, scope_routes, &routes_type),
        FIELD(Command, scope),
        FIELD(Command, scope_mounts),
        FIELD(Command, scope_without),
        FIELD(Command, scope_read_only),
        {},
    },
};
