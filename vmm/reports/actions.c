#include "reports/actions.h"

Action find_json_action(const char *name, char **argv, GError **error)
{
    static const struct {
        const char *name;
        Action action;
    } actions[] = {
        {"ls", do_ls},         {"inspect", do_inspect},   {"log", do_log}, {"doctor", do_doctor},
        {"grants", do_grants}, {"image ls", do_image_ls}, {"mcp", do_mcp}, {"serve", do_serve},
    };
    for (gsize i = 0; i < G_N_ELEMENTS(actions); i++)
        if (g_str_equal(actions[i].name, name))
            return actions[i].action;
    g_set_error(error, BERTH_ERROR, BERTH_ERROR_FAILED, "berth-json cannot do '%s'; reinstall berth", name);
    return nullptr;
}
