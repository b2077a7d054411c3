#include "view/masked-calls.h"

#include "base/mounts.h"

#include <sys/mman.h>
#include <sys/statvfs.h>

static bool opens_to_write(const Call *call)
{
    return call->effect == CALL_OPENS && call->flags & (O_ACCMODE | O_TRUNC);
}

bool masked_call_concerns(const Call *call, MaskKind *kind)
{
    *kind = MASK_PROTECT;
    if (call->effect != CALL_OPENS)
        return call->effect != CALL_NAMES_NO_FILE;
    /* Before Linux 6.4 it makes a regular file even with O_DIRECTORY. */
    if (call->flags & O_CREAT)
        return true;
    if (!opens_to_write(call))
        *kind = MASK_HIDE;
    return !(call->flags & O_DIRECTORY);
}

static bool must_be_new(const Call *call)
{
    if (call->effect == CALL_OPENS)
        return call->flags & O_CREAT && call->flags & O_EXCL;
    return call_makes_name(call) && call->effect != CALL_RENAMES;
}

static bool follows_last_link(const Call *call, const CallerPath *path)
{
    if (call->effect == CALL_OPENS)
        return !(call->flags & O_NOFOLLOW) && !must_be_new(call);
    if (call->effect == CALL_LINKS)
        return path == &call->source && call->flags & AT_SYMLINK_FOLLOW;
    return call->effect == CALL_TRUNCATES;
}

static bool is_in_the_way(const Call *call, MaskKind kind)
{
    /* Of a folder above a masked file: these could put one with other contents there, or a link to one. */
    if (kind == MASK_NO_RENAME)
        return call->effect == CALL_RENAMES || call->effect == CALL_MAKES_SYMLINK ||
               call->effect == CALL_LINKS;
    MaskKind weakest;
    return masked_call_concerns(call, &weakest) && kind >= weakest;
}

static int reopen_to_read(int file)
{
    char link[32];
    g_snprintf(link, sizeof link, "/proc/self/fd/%d", file);
    return open(link, O_RDONLY | O_CLOEXEC);
}

static bool is_cover(int file, const struct stat *status)
{
    struct statvfs mount;
    if (status->st_size > 0 || !is_mount_root(file))
        return false;
    return fstatvfs(file, &mount) == 0 && mount.f_flag & ST_RDONLY;
}

static int open_stand_in(void)
{
    auto_fd blank = memfd_create("hidden", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (blank < 0 || fchmod(blank, 0444) < 0)
        return -1;
    if (fcntl(blank, F_ADD_SEALS, F_SEAL_GROW | F_SEAL_WRITE | F_SEAL_SEAL) < 0)
        return -1;
    return reopen_to_read(blank);
}

/*
 * A cover that is a socket opens only with O_PATH, and such a descriptor cannot be handed over. A file server
 * looks at no more than its type, so it gets a socket that is connected to nothing, and never can be.
 */
static Answer open_socket_cover(const Call *call)
{
    int ends[2];
    if (!call->is_file_servers || !(call->flags & O_PATH) || !make_socket_pair(ends, nullptr))
        return answer_error(ENXIO);
    close_fd(&ends[1]);
    return answer_file(ends[0]);
}

/* The cover itself where it is in place, because cp and tar check that they opened the file that they saw. */
static Answer open_hidden(const Call *call, int file, const struct stat *status)
{
    if (is_cover(file, status))
        return S_ISREG(status->st_mode) ? answer_file(reopen_to_read(file)) : open_socket_cover(call);
    Answer answer = answer_file(open_stand_in());
    answer.lacks_mask = true;
    return answer;
}

static int open_last_name(const Lookup *lookup)
{
    if (!*lookup_name(lookup))
        return fcntl(lookup_folder(lookup), F_DUPFD_CLOEXEC, 0);
    return openat(lookup_folder(lookup), lookup_name(lookup), O_PATH | O_NOFOLLOW | O_CLOEXEC);
}

static Answer answer_for_mask(const Call *call, const CallerPath *path, const Lookup *lookup, MaskKind kind)
{
    bool makes_this_name = path == &call->target && call_makes_name(call);
    auto_fd file = open_last_name(lookup);
    struct stat status;
    if (file < 0 || fstat(file, &status) < 0)
        return answer_error(makes_this_name && errno == ENOENT ? EROFS : errno);
    /* A guest finds out by itself that a name is taken. The C virtiofsd aborts when an open tells it so. */
    if (makes_this_name && must_be_new(call))
        return answer_error(call->is_file_servers ? EROFS : EEXIST);
    if (kind == MASK_NO_RENAME)
        return answer_error(EBUSY);
    if (call->effect != CALL_OPENS || opens_to_write(call))
        return answer_error(EROFS);
    if (kind == MASK_HIDE)
        return open_hidden(call, file, &status);
    /* It only reads, but with O_CREAT, as flock(1) does. */
    return S_ISREG(status.st_mode) ? answer_file(reopen_to_read(file)) : answer_error(EROFS);
}

/*
 * A path that the guard cannot follow is refused with the guard's own error. The kernel would mostly give the
 * same, but a folder that is missing now may be back by then, with a masked file in it.
 */
static Answer judge_path(const MaskedFiles *files, const Call *call, const CallerPath *path)
{
    g_autoptr(Lookup) lookup = lookup_new(call->thread, path);
    if (!lookup)
        return answer_error(errno);
    for (bool is_new_name = true; is_new_name;) {
        MaskKind kind;
        if (masked_files_find(files, lookup, &kind) && is_in_the_way(call, kind))
            return answer_for_mask(call, path, lookup, kind);
        if (!follows_last_link(call, path))
            break;
        if (!lookup_follow_link(lookup, &is_new_name))
            return answer_error(errno);
    }
    return ANSWER_CONTINUE;
}

Answer masked_call_judge(const MaskedFiles *files, const Call *call)
{
    Answer answer = call->source.text ? judge_path(files, call, &call->source) : ANSWER_CONTINUE;
    return answer_continues(answer) ? judge_path(files, call, &call->target) : answer;
}
