/*
 * libberth's own long-lived threads. A program that reads its signals from a signalfd blocks them in the
 * threads that it knows of. The kernel would then deliver them to one of these, where the default action ends
 * the program.
 */
#include "lib/private.h"

#include <signal.h>

bool start_background_thread(const char *name, GThreadFunc function, gpointer data, GError **error)
{
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    g_autoptr(GThread) thread = g_thread_try_new(name, function, data, error);
    pthread_sigmask(SIG_SETMASK, &before, nullptr);
    return thread != nullptr;
}
