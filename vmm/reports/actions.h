/* The subcommands that need json-glib, and so are in berth-json. */
#pragma once

#include "cli/cli.h"

int do_ls(Invocation *call, GError **error);
int do_inspect(Invocation *call, GError **error);
int do_log(Invocation *call, GError **error);
int do_doctor(Invocation *call, GError **error);
int do_grants(Invocation *call, GError **error);
int do_image_ls(Invocation *call, GError **error);
int do_mcp(Invocation *call, GError **error);
int do_serve(Invocation *call, GError **error);
