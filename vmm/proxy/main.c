/* Starts berth-proxy: first its resolver, then its confinement, and only then does it read from the keeper.
 */
#include "proxy/proxy.h"

#include "net/this-machine.h"
#include "proxy/resolver.h"
#include "seccomp/confine.h"

#include <signal.h>

static bool start(GError **error)
{
    if (prctl(PR_SET_PDEATHSIG, SIGKILL) < 0)
        return fail_errno(error, "cannot tie its life to the keeper's");
    if (!resolver_start(error))
        return false;
    this_machine_load();
    if (!confine_helper(&proxy_filter, upstream_variables, error))
        return false;
    /* Or GSocketClient looks for the desktop's proxy settings, to no use. */
    if (!g_setenv("GIO_USE_PROXY_RESOLVER", "dummy", true))
        return fail_errno(error, "cannot set a variable");
    connections_serve(INHERITED_FD);
    return true;
}

int main(void)
{
    g_autoptr(GError) error = nullptr;
    reset_signals();
    (void)signal(SIGPIPE, SIG_IGN); /* It fails only for a wrong number. */
    if (!start(&error)) {
        g_printerr("berth-proxy: %s\n", error->message);
        return EXIT_FAILURE;
    }
    for (;;)
        g_main_context_iteration(nullptr, true);
}
