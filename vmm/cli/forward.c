/* What needs json-glib is done by berth-json, the same program with that library, so that commands start
 * sooner. */
#include "cli/cli.h"

#include "util/places.h"

static int forward(Invocation *call, GError **error)
{
    g_autofree char *program = helper_path("berth-json");
    execv(program, call->argv);
    return !fail_errno(error, "cannot run %s (reinstall berth)", program);
}

int do_ls(Invocation *call, GError **error) __attribute__((alias("forward")));
int do_inspect(Invocation *call, GError **error) __attribute__((alias("forward")));
int do_log(Invocation *call, GError **error) __attribute__((alias("forward")));
int do_doctor(Invocation *call, GError **error) __attribute__((alias("forward")));
int do_grants(Invocation *call, GError **error) __attribute__((alias("forward")));
int do_image_ls(Invocation *call, GError **error) __attribute__((alias("forward")));
int do_mcp(Invocation *call, GError **error) __attribute__((alias("forward")));
int do_serve(Invocation *call, GError **error) __attribute__((alias("forward")));
