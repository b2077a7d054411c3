/* The part of berth that berth-json lacks: it hands the subcommands that need json-glib over to that program.
 */
#include "cli/cli.h"

#include "util/places.h"

Action find_json_action(const char *name, char **argv, GError **error)
{
    g_autofree char *program = helper_path("berth-json");
    execv(program, argv);
    set_errno_error(error, "cannot run %s (reinstall berth)", program);
    return nullptr;
}
