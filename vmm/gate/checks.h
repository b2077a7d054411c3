/* The host checks that every backend needs, and the search for a program, which backends' own checks use too.
 */
#pragma once

#include "gate/gate.h"
#include "gate/host.h"

/* Their places in the report are 0, 200, 210 and 220. */
extern const CheckType policy_check, user_namespaces_check, bubblewrap_check, seccomp_check;

typedef struct {
    const char *name;
    const char *setting;    /* its key under [tools] */
    const char *configured; /* that key's value, or NULL */
    Package package;
    const char *const *places; /* where distributions put it outside PATH; may be NULL */
} Tool;

/* Looks for the program. The check passes and gets its `path`, or fails with a remedy. */
void check_tool(const Gate *gate, Check *check, const Tool *tool);
/* The first line that a program prints for --version, or NULL. */
char *tool_version(const char *path);
