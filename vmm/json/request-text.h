/* The text of a request for access, as `berth grants` and an MCP client show it. */
#pragma once

#include "base/base.h"

/* A request as lines for a person, in which no value can pass for another line or drive a terminal. */
char *request_text(GVariant *request);
