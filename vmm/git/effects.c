#include "git/effects.h"

#define ONE_OF(text, ...) g_strv_contains((const char *const[]){__VA_ARGS__, nullptr}, text)

static bool is_boolean(const char *value)
{
    g_autofree char *lower = g_ascii_strdown(value, -1);
    return ONE_OF(lower, "", "true", "false", "yes", "no", "on", "off", "1", "0");
}

static bool is_never(const char *value)
{
    return g_str_equal(value, "never");
}

/* A URL, a path or a remote's name that needs no remote helper, and that no program takes for an option. */
static bool is_plain_address(const char *value)
{
    for (const char *c = value; *c; c++)
        if (g_ascii_iscntrl(*c))
            return false;
    const char *rest = value + strspn(value, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "+-.");
    if (g_str_has_prefix(rest, "::"))
        return false;
    const char *host = value;
    if (g_str_has_prefix(rest, "://")) {
        g_autofree char *scheme = g_strndup(value, (gsize)(rest - value));
        if (!ONE_OF(scheme, "https", "http", "ssh", "git", "file", "ftp", "ftps", "git+ssh", "ssh+git"))
            return false;
        host = rest + strlen("://");
    }
    host += strspn(host, "[");
    return *host != '-' && g_ascii_strncasecmp(host, "%2d", 3) != 0;
}

static bool every_word(const char *value, bool (*is_fine)(const char *word))
{
    g_auto(GStrv) words = g_strsplit_set(value, " \t\n", -1);
    for (char **word = words; *word; word++)
        if (**word && !is_fine(*word))
            return false;
    return true;
}

static bool are_plain_addresses(const char *value)
{
    return every_word(value, is_plain_address);
}

static bool is_own_strategy(const char *value)
{
    return ONE_OF(value, "ort", "recursive", "resolve", "octopus", "ours", "subtree");
}

static bool is_plain_merge_option(const char *word)
{
    return ONE_OF(word, "--ff", "--no-ff", "--ff-only", "--squash", "--no-squash", "--commit", "--no-commit",
                  "--edit", "--no-edit", "--log", "--no-log", "--stat", "--no-stat", "--signoff");
}

static bool are_plain_merge_options(const char *value)
{
    return every_word(value, is_plain_merge_option);
}

/* What `git lfs install` writes, with and without --skip-smudge. */
static bool is_standard_lfs(const char *value)
{
    return ONE_OF(value, "git-lfs clean -- %f", "git-lfs smudge -- %f", "git-lfs smudge --skip -- %f",
                  "git-lfs filter-process", "git-lfs filter-process --skip");
}

static bool is_usual_module_folder(const char *value)
{
    return g_str_has_prefix(value, ".git/modules/") && !strstr(value, "..");
}

static bool names_no_place(const char *value)
{
    return !strchr(value, ':');
}

typedef struct {
    const char *pattern; /* in lower case. One "*" stands for anything, dots included */
    GitEffect effect;
    bool (*unless)(const char *value);
} Row;

/* The first row that matches decides. They follow git-config(1) of git 2.56, then common extensions. */
static const Row rows[] = {
    {"", GIT_REDIRECTS}, /* what git cannot parse, libgit2 or JGit may */

    {"include.path", GIT_INCLUDES},       /* read as if it stood here */
    {"includeif.*.path", GIT_INCLUDES},   /* the same, under a condition that can come true later */
    {"core.hookspath", GIT_HOOKS_FOLDER}, /* hooks are taken from there */
    {"init.templatedir", GIT_TEMPLATE},   /* its hooks and settings are copied into new repositories */
    {"core.worktree", GIT_WORK_TREE},     /* a checkout writes there */
    {"alias.*", GIT_ALIAS},               /* even without "!", it can pass -c or --exec */

    {"core.fsmonitor", GIT_RUNS, is_boolean},        /* asked what has changed, by nearly every command */
    {"core.editor", GIT_RUNS},                       /* edits messages */
    {"sequence.editor", GIT_RUNS},                   /* edits a rebase's list */
    {"core.pager", GIT_RUNS},                        /* shows output */
    {"pager.*", GIT_RUNS, is_boolean},               /* the same, for one command */
    {"core.askpass", GIT_RUNS},                      /* asks for passwords */
    {"core.sshcommand", GIT_RUNS},                   /* stands in for ssh */
    {"core.gitproxy", GIT_RUNS},                     /* connects for git:// */
    {"core.alternaterefscommand", GIT_RUNS},         /* lists the refs of an alternate */
    {"credential.*helper", GIT_RUNS},                /* is given and asked for passwords */
    {"hook.*jobs", GIT_HARMLESS},                    /* a number */
    {"hook.*", GIT_RUNS},                            /* a hook's command, or what turns one on */
    {"filter.*.clean", GIT_RUNS, is_standard_lfs},   /* run by status and add */
    {"filter.*.smudge", GIT_RUNS, is_standard_lfs},  /* run by a checkout */
    {"filter.*.process", GIT_RUNS, is_standard_lfs}, /* does both */
    {"diff.external", GIT_RUNS},                     /* makes every diff */
    {"diff.*.command", GIT_RUNS},                    /* makes the diff of some files */
    {"diff.*.textconv", GIT_RUNS},                   /* converts files for diff, log and blame */
    {"interactive.difffilter", GIT_RUNS},            /* colours the diff of add -p */
    {"merge.*.driver", GIT_RUNS},                    /* merges some files */
    {"diff.tool", GIT_RUNS},                         /* names a script that difftool sources */
    {"diff.guitool", GIT_RUNS},                      /* the same, with --gui */
    {"merge.tool", GIT_RUNS},                        /* names a script that mergetool sources */
    {"merge.guitool", GIT_RUNS},                     /* the same, with --gui */
    {"difftool.*.path", GIT_RUNS},                   /* that tool's program */
    {"mergetool.*.path", GIT_RUNS},                  /* that tool's program */
    {"pull.twohead", GIT_RUNS, is_own_strategy},     /* any other strategy is a program, git-merge-NAME */
    {"pull.octopus", GIT_RUNS, is_own_strategy},     /* the same, for several branches */
    {"branch.*.mergeoptions", GIT_RUNS, are_plain_merge_options}, /* can name a strategy */
    {"rebase.instructionformat", GIT_RUNS},   /* can add "exec" lines to a rebase's list */
    {"gpg.*program", GIT_RUNS},               /* signs and verifies */
    {"gpg.ssh.defaultkeycommand", GIT_RUNS},  /* finds the key to sign with */
    {"gc.recentobjectshook", GIT_RUNS},       /* run by gc, which starts by itself */
    {"uploadpack.packobjectshook", GIT_RUNS}, /* packs for a fetch from here */
    {"remote.*.uploadpack", GIT_RUNS},        /* run here if the remote is a path */
    {"remote.*.receivepack", GIT_RUNS},       /* the same, for a push */
    {"remote.*.vcs", GIT_RUNS},               /* names a remote helper, git-remote-NAME */
    {"trailer.*.cmd", GIT_RUNS},              /* makes a trailer's value */
    {"trailer.*.command", GIT_RUNS},          /* its older form */
    {"tar.*.command", GIT_RUNS},              /* compresses an archive */
    {"imap.tunnel", GIT_RUNS},                /* connects to the mail server */
    {"sendemail.*smtpserver", GIT_RUNS},      /* a program, if it is a path */
    {"sendemail.*cmd", GIT_RUNS},             /* finds recipients and headers, or sends */
    {"browser.*.path", GIT_RUNS},             /* shows help */
    {"man.*.path", GIT_RUNS},                 /* shows help */
    {"man.viewer", GIT_RUNS},                 /* chooses that program */
    {"instaweb.*", GIT_RUNS},                 /* a web server, its modules and a browser */

    {"remote.-*", GIT_RUNS},                             /* fetch --all may pass the name on as an option */
    {"remote.*.url", GIT_RUNS, is_plain_address},        /* ext:: is a command line */
    {"remote.*.pushurl", GIT_RUNS, is_plain_address},    /* the same, for a push */
    {"submodule.*.url", GIT_RUNS, is_plain_address},     /* the same, for a submodule */
    {"branch.*.remote", GIT_RUNS, is_plain_address},     /* a URL may stand for the name */
    {"branch.*.pushremote", GIT_RUNS, is_plain_address}, /* the same, for a push */
    {"remote.pushdefault", GIT_RUNS, is_plain_address},  /* the same, for every branch */
    {"remotes.*", GIT_RUNS, are_plain_addresses},        /* the same, for a group */
    {"extensions.partialclone", GIT_RUNS, is_plain_address}, /* the same, for missing objects */
    {"fetch.bundleuri", GIT_RUNS, is_plain_address},         /* fetched before the remote */

    {"url.*insteadof", GIT_REDIRECTS},             /* rewrites URLs, unseen in the remote's own */
    {"protocol.*allow", GIT_REDIRECTS, is_never},  /* permits ext::, or local submodules */
    {"remote.*.proxy", GIT_REDIRECTS},             /* sees the traffic */
    {"http.*postbuffer", GIT_HARMLESS},            /* a size */
    {"http.*lowspeedlimit", GIT_HARMLESS},         /* a rate */
    {"http.*lowspeedtime", GIT_HARMLESS},          /* a duration */
    {"http.*maxrequests", GIT_HARMLESS},           /* a number */
    {"http.*sslversion", GIT_REDIRECTS},           /* can weaken TLS */
    {"http.*version", GIT_HARMLESS},               /* of HTTP */
    {"http.*", GIT_REDIRECTS},                     /* proxies, addresses, headers, TLS, a cookie file */
    {"credential.protectprotocol", GIT_REDIRECTS}, /* without it, a URL can ask for another's password */
    {"promisor.acceptfromserver*", GIT_REDIRECTS}, /* lets a server add remotes */
    {"sideband.*", GIT_REDIRECTS},                 /* lets a server control the terminal */
    {"sendemail.*", GIT_REDIRECTS},                /* where mail and its password go */
    {"imap.*", GIT_REDIRECTS},                     /* the same, for drafts */
    {"format.to", GIT_REDIRECTS},                  /* who gets a patch */
    {"format.cc", GIT_REDIRECTS},                  /* the same */
    {"format.headers", GIT_REDIRECTS},             /* the same, by Bcc */
    {"safe.*", GIT_REDIRECTS},                     /* trusts other repositories */
    {"gpg.ssh.*file", GIT_REDIRECTS},              /* whose signatures are good */
    {"commit.template", GIT_REDIRECTS},            /* copies any file into a message */
    {"format.signaturefile", GIT_REDIRECTS},       /* copies any file into a patch */
    {"core.attributesfile", GIT_REDIRECTS},        /* chooses filters from outside the tree */
    {"attr.tree", GIT_REDIRECTS},                  /* the same, from another tree */
    {"help.htmlpath", GIT_REDIRECTS},              /* what the browser opens */
    {"trace2.*target", GIT_REDIRECTS, is_boolean}, /* appends to any file or socket */
    {"format.outputdirectory", GIT_REDIRECTS},     /* patches are written there */
    {"gc.repackfilterto", GIT_REDIRECTS},          /* packs are written there */
    {"fsmonitor.socketdir", GIT_REDIRECTS},        /* a socket is made there */
    {"gitcvs.*", GIT_REDIRECTS},                   /* a log file, a database and its driver */
    {"maintenance.repo", GIT_REDIRECTS},           /* a timer runs git there */
    {"extensions.refstorage", GIT_REDIRECTS, names_no_place},      /* as a URI, it says where refs are */
    {"submodule.*.gitdir", GIT_REDIRECTS, is_usual_module_folder}, /* its settings and hooks are there */

    {"lfs.customtransfer.*", GIT_RUNS},                  /* a program that moves objects, and its arguments */
    {"lfs.*standalonetransferagent", GIT_RUNS},          /* chooses that program */
    {"lfs.extension.*", GIT_RUNS},                       /* further filters */
    {"lfs.storage", GIT_REDIRECTS},                      /* objects are written and pruned there */
    {"lfs.*url", GIT_RUNS, is_plain_address},            /* as a remote's URL */
    {"remote.*.lfsurl", GIT_RUNS, is_plain_address},     /* the same */
    {"remote.*.lfspushurl", GIT_RUNS, is_plain_address}, /* the same */
    {"annex.security.*", GIT_REDIRECTS},                 /* lifts git-annex's limits on URLs and programs */
    {"annex.*-options", GIT_RUNS},                    /* for ssh, rsync, gpg and curl, which can run more */
    {"remote.*-options", GIT_RUNS},                   /* the same, for one remote */
    {"remote.*.annex-rsync-transport", GIT_RUNS},     /* rsync's remote shell */
    {"remote.*.annex-externaltype", GIT_RUNS},        /* names a program, git-annex-remote-NAME */
    {"core.virtualfilesystem", GIT_RUNS, is_boolean}, /* a hook of Microsoft's git */
    {"tig.bind*", GIT_ALIAS},                         /* a command on one of tig's keys */

    /* Text that may start with "!". */
    {"*.hiderefs", GIT_HARMLESS},
    {"core.commentchar", GIT_HARMLESS},
    {"core.commentstring", GIT_HARMLESS},
    {"branch.*.description", GIT_HARMLESS},
    {"user.name", GIT_HARMLESS},
};

/* How names of commands end, among them difftool.*.cmd, guitool.*.cmd and those that git has yet to get. */
static const char *const command_endings[] = {
    "cmd",       "command", "program",    "prog",    "helper", "hook",    "hooks",
    "hookspath", "editor",  "pager",      "browser", "viewer", "askpass", "shell",
    "script",    "exec",    "executable", "driver",  "tunnel", "wrapper",
};

static bool matches(const char *key, const char *pattern)
{
    const char *star = strchr(pattern, '*');
    if (!star)
        return g_str_equal(key, pattern);
    gsize before = (gsize)(star - pattern);
    return strncmp(key, pattern, before) == 0 && g_str_has_suffix(key + before, star + 1);
}

/* The "!" also covers submodule.*.update. */
static bool looks_like_command(const char *key, const char *value)
{
    for (gsize i = 0; i < G_N_ELEMENTS(command_endings); i++)
        if (g_str_has_suffix(key, command_endings[i]))
            return !is_boolean(value);
    return *value == '!';
}

GitEffect git_setting_effect(const GitSetting *setting)
{
    /* A NUL byte in a subsection makes a key with capitals in its name, and git looks that up in lower case.
     */
    g_autofree char *key = g_ascii_strdown(setting->key, -1);
    const char *value = setting->value ? setting->value : "true";
    for (const Row *row = rows; row < rows + G_N_ELEMENTS(rows); row++)
        if (matches(key, row->pattern))
            return row->unless && row->unless(value) ? GIT_HARMLESS : row->effect;
    return looks_like_command(key, value) ? GIT_RUNS : GIT_HARMLESS;
}
