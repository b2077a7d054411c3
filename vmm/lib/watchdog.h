/*
 * Keeps a command's timeout, and a signal that should end it, from depending on the keeper.
 *
 * The keeper enforces timeouts and passes signals on, and a command may take its time over a signal or ignore
 * it. So the client cannot simply stop waiting. But once the timeout has passed or such a signal was sent, it
 * pings the keeper every second, and gives up on one that stays silent. Until then the watchdog costs one
 * timerfd.
 */
#pragma once

#include "wire/channel.h"

typedef struct Watchdog Watchdog;

/* With a `timeout_ms` of 0, the stored timeout of the workspace `name` counts, unless that is NULL. */
Watchdog *watchdog_new(guint64 timeout_ms, const char *name, GError **error);
void watchdog_free(Watchdog *watchdog);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Watchdog, watchdog_free)

/* Readable when watchdog_check() has something to do. */
int watchdog_fd(const Watchdog *watchdog);
void watchdog_note_signal(Watchdog *watchdog, int number);
/* The last signal noted that asks a command to end, or 0. */
int watchdog_signal(const Watchdog *watchdog);
/* Whether `message` was the answer to a ping. */
[[nodiscard]] bool watchdog_take_answer(Watchdog *watchdog, const Message *message);
/*
 * Call it after reading all that has arrived. It may queue a ping. False when the keeper is given up: the
 * connection is then shut down, which tells a keeper that wakes not to act on what it was sent.
 */
[[nodiscard]] bool watchdog_check(Watchdog *watchdog, Channel *channel);
