/*
 * Chooses the user's git settings that come along into a sandbox: those that decide what a commit holds, or
 * what git prints. Only what is listed comes along, because any other setting may hold a credential.
 */
#pragma once

#include "base/base.h"

/* Each takes the result of git_user_settings(), and returns text in git's syntax. */
char *git_carried_settings(const GPtrArray *settings);
char *git_carried_ignores(const GPtrArray *settings);
char *git_carried_attributes(const GPtrArray *settings);
