/* What the two log writers share: that of the front ends (console/print.c) and that of helpers
 * (helper-log.c). */
#pragma once

#include <glib.h>

/* A field of a log entry as a string, or "". */
static inline const char *log_field(const GLogField *fields, gsize count, const char *key)
{
    for (gsize i = 0; i < count; i++)
        if (g_str_equal(fields[i].key, key) && fields[i].length < 0)
            return fields[i].value;
    return "";
}

/* Only berth's own debug lines are shown, since other libraries make no promise to keep secrets out of
 * theirs. */
[[nodiscard]] static inline bool is_berth_domain(const char *domain)
{
    return g_str_has_prefix(domain, "berth-");
}
