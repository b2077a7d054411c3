/*
 * Which of git's settings make it run a program, or send its traffic, trust, reads or writes elsewhere. What
 * everyday git commands write into a repository is harmless.
 */
#pragma once

#include "git/config-file.h"

typedef enum : guint8 {
    GIT_HARMLESS,
    GIT_RUNS,         /* the value is a command line or a program that git starts by itself */
    GIT_ALIAS,        /* the same, but only when a person types its name */
    GIT_REDIRECTS,    /* sends git's traffic, trust, reads or writes elsewhere */
    GIT_INCLUDES,     /* the value is another settings file */
    GIT_HOOKS_FOLDER, /* core.hooksPath */
    GIT_TEMPLATE,     /* init.templateDir */
    GIT_WORK_TREE,    /* core.worktree: honest submodules have it, so the caller judges the path */
} GitEffect;

/* An unparsable rest is GIT_REDIRECTS, because another program may make sense of it. */
GitEffect git_setting_effect(const GitSetting *setting);
