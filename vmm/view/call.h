/*
 * A system call that the guard is told of, in one form for all the calls and architectures that have the same
 * effect, and its answer. Its paths are copies of what the caller had in memory when it was read.
 */
#pragma once

#include "seccomp/filters.h"
#include "view/caller-paths.h"

typedef struct {
    pid_t thread;
    bool is_file_servers; /* set by the guard */
    CallEffect effect;
    CallerPath target;
    CallerPath source; /* of a rename or a link */
    guint64 flags;     /* of an open, a rename or a link; or the mode of a node */
    bool may_set_uid;  /* of openat2(), whose mode no filter has seen */
} Call;
void call_clear(Call *call);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Call, call_clear)

/* Fills in the effect in any case. Fails, with errno set, when an argument cannot be read. */
[[nodiscard]] bool call_read(const struct seccomp_notif *notice, Call *call);
/* Whether its target may be a new name afterwards. */
[[nodiscard]] bool call_makes_name(const Call *call);

/* With neither an error nor a file, the kernel carries the call out. */
typedef struct {
    int error;
    int file;        /* what an open returns, or -1 */
    bool lacks_mask; /* a better answer can be had when the masks are back */
} Answer;
constexpr Answer ANSWER_CONTINUE = {0, -1};

static inline bool answer_continues(Answer answer)
{
    return !answer.error && answer.file < 0;
}

/* It refuses even if whatever failed has left no errno. */
static inline Answer answer_error(int error)
{
    return (Answer){error ? error : EPERM, -1};
}

/* Takes the result of an open(). */
static inline Answer answer_file(int file)
{
    return file < 0 ? answer_error(errno) : (Answer){0, file};
}

/* Takes the answer's file. */
void call_answer(int listener, guint64 id, const Call *call, Answer answer);
