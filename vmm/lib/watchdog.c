#include "lib/watchdog.h"

#include "state/store.h"

#include <signal.h>
#include <sys/socket.h>
#include <sys/timerfd.h>

/* Most commands are over by then, and are spared the ping and the reading of the definition. */
static constexpr guint64 FIRST_CHECK_MS = 200;
static constexpr guint64 PING_INTERVAL_MS = 1000;
static constexpr guint64 MAX_SILENCE_MS = 4000;

typedef enum : guint8 {
    WATCHDOG_TIMEOUT_UNKNOWN, /* when the timer expires, the workspace's timeout is read */
    WATCHDOG_IDLE,            /* when it expires, a ping is sent */
    WATCHDOG_PINGED,          /* when it expires, the keeper is given up */
    WATCHDOG_GAVE_UP,
} WatchdogState;

struct Watchdog {
    int timer;
    WatchdogState state;
    char *name;
    int signal;
};

static void expire_in(const Watchdog *watchdog, guint64 milliseconds)
{
    struct itimerspec when = {
        .it_value = {(time_t)(milliseconds / 1000), (long)(milliseconds % 1000 * 1'000'000)}};
    /* It fails only for a bad descriptor or time. */
    (void)timerfd_settime(watchdog->timer, 0, &when, nullptr);
}

Watchdog *watchdog_new(guint64 timeout_ms, const char *name, GError **error)
{
    int timer = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK);
    if (timer < 0) {
        set_errno_error(error, "cannot make a timer");
        return nullptr;
    }
    Watchdog *watchdog = g_new(Watchdog, 1);
    *watchdog = (Watchdog){timer, WATCHDOG_IDLE, g_strdup(name)};
    if (timeout_ms) {
        expire_in(watchdog, timeout_ms);
    } else if (name) {
        watchdog->state = WATCHDOG_TIMEOUT_UNKNOWN;
        expire_in(watchdog, FIRST_CHECK_MS);
    }
    return watchdog;
}

void watchdog_free(Watchdog *watchdog)
{
    close_fd(&watchdog->timer);
    g_free(watchdog->name);
    g_free(watchdog);
}

int watchdog_fd(const Watchdog *watchdog)
{
    return watchdog->timer;
}

void watchdog_note_signal(Watchdog *watchdog, int number)
{
    if (number != SIGHUP && number != SIGINT && number != SIGQUIT && number != SIGKILL && number != SIGTERM)
        return;
    /* Only the first sets the timer, or a stream of signals would put it off for ever. */
    if (!watchdog->signal && watchdog->state < WATCHDOG_PINGED) {
        watchdog->state = WATCHDOG_IDLE;
        expire_in(watchdog, FIRST_CHECK_MS);
    }
    watchdog->signal = number;
}

int watchdog_signal(const Watchdog *watchdog)
{
    return watchdog->signal;
}

bool watchdog_take_answer(Watchdog *watchdog, const Message *message)
{
    if (message->type != MSG_PING)
        return false;
    if (watchdog->state == WATCHDOG_PINGED) {
        watchdog->state = WATCHDOG_IDLE;
        expire_in(watchdog, PING_INTERVAL_MS);
    }
    return true;
}

static void learn_timeout(Watchdog *watchdog)
{
    g_autoptr(Store) store = store_open(watchdog->name, nullptr);
    g_autoptr(Spec) spec = store ? store_read_spec(store, nullptr) : nullptr;
    watchdog->state = WATCHDOG_IDLE;
    /* A definition that cannot be read may have had a timeout. Pinging a keeper that answers does no harm. */
    if (!spec)
        expire_in(watchdog, PING_INTERVAL_MS);
    else if (spec->timeout_ms)
        expire_in(watchdog, spec->timeout_ms);
}

bool watchdog_check(Watchdog *watchdog, Channel *channel)
{
    guint64 expirations;
    if (watchdog->state == WATCHDOG_GAVE_UP)
        return false;
    if (read(watchdog->timer, &expirations, sizeof expirations) < 0)
        return true;
    if (watchdog->state == WATCHDOG_TIMEOUT_UNKNOWN) {
        learn_timeout(watchdog);
        return true;
    }
    if (watchdog->state == WATCHDOG_IDLE) {
        channel_queue(channel, MSG_PING, 0, nullptr, nullptr, 0);
        watchdog->state = WATCHDOG_PINGED;
        expire_in(watchdog, MAX_SILENCE_MS);
        return true;
    }
    g_debug("giving up on the keeper, which has not answered a ping within %" G_GUINT64_FORMAT " ms",
            MAX_SILENCE_MS);
    watchdog->state = WATCHDOG_GAVE_UP;
    shutdown(channel_fd(channel), SHUT_RDWR);
    return false;
}
