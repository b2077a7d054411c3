/*
 * A system call that the guard is told of, in one form for all the calls and architectures that have the same
 * effect. Its paths are copies, which the caller can no longer change.
 */
#pragma once

#include "seccomp/filters.h"
#include "view/caller-paths.h"

typedef struct {
    int dir;    /* a descriptor of the caller's, or AT_FDCWD */
    char *text; /* NULL where the call has no such path */
} CallPath;

typedef struct {
    pid_t thread;
    CallEffect effect;
    CallPath target;
    CallPath source; /* of a rename or a link */
    guint64 flags;   /* of an open, a rename or a link; or the mode of a node */
} Call;
void call_clear(Call *call);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Call, call_clear)

/* Fills in the effect in any case. Fails, with errno set, when an argument cannot be read. */
[[nodiscard]] bool call_read(const struct seccomp_notif *notice, Call *call);
/* Whether its target may be a new name afterwards. */
[[nodiscard]] bool call_makes_name(const Call *call);
/* caller_find_entry() for one of the call's paths. */
[[nodiscard]] bool call_find_entry(const Call *call, const CallPath *path, DirEntry *entry);
