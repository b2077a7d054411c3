/* Finds and reads berth.conf and policy.conf. What their lines mean is in model/settings.h. */
#pragma once

#include "model/settings.h"

/* The paths of the settings files, whether they exist or not, weakest first. */
GPtrArray *settings_files(void);
/* The ConfigEntries of a file. There are none if it does not exist. */
GPtrArray *config_load(const char *path, GError **error);
Settings *settings_load(GError **error);
/* A missing file allows everything. Any other fault is BERTH_ERROR_POLICY. */
Policy *policy_load(const char *path, GError **error);
