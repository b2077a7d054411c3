#pragma once

#include "base/base.h"

/* A request as lines for a person, in which no value can pass for another line or drive a terminal. */
char *request_text(GVariant *request);
