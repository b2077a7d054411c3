#include "view/nodelete.h"

#include "view/made-names.h"

typedef struct {
    char *target;
    dev_t device;
    ino_t inode;
    bool nodelete;
} ShareRoot;

struct Nodelete {
    GPtrArray *roots; /* empty when no share is nodelete */
    MadeNames *made;
};

static void share_root_free(gpointer data)
{
    ShareRoot *root = data;
    g_free(root->target);
    g_free(root);
}

/* A folder that is shared twice gets the stricter mode. */
static const ShareRoot *find_root(const GPtrArray *roots, dev_t device, ino_t inode)
{
    const ShareRoot *found = nullptr;
    FOR_EACH (const ShareRoot, root, roots)
        if (root->device == device && root->inode == inode && (!found || root->nodelete))
            found = root;
    return found;
}

/*
 * The nearest share above a folder decides. A folder whose way up is blocked counts as guarded, since a
 * command can block it with chmod.
 */
static bool is_guarded(const Nodelete *nodelete, int dir)
{
    struct stat below = {};
    auto_fd ancestor = -1;
    for (int current = dir;; current = ancestor) {
        struct stat here;
        if (fstat(current, &here) < 0)
            return true;
        const ShareRoot *root = find_root(nodelete->roots, here.st_dev, here.st_ino);
        if (root)
            return root->nodelete;
        /* The top is its own parent. */
        if (is_same_file(&here, &below))
            return false;
        below = here;
        int parent = openat(current, "..", O_PATH | O_CLOEXEC);
        if (parent < 0)
            return true;
        close_fd(&ancestor);
        ancestor = parent;
    }
}

/*
 * A path that the guard cannot follow is refused with the guard's own error: the kernel would mostly give the
 * same, and where it would not, the file might be the user's.
 */
static Answer judge_removal(Nodelete *nodelete, const Call *call)
{
    g_autoptr(Lookup) target = lookup_new(call->thread, &call->target);
    if (!target)
        return answer_error(errno);
    if (!is_guarded(nodelete, lookup_folder(target)))
        return ANSWER_CONTINUE;
    int refusal = made_names_remove(nodelete->made, lookup_folder(target), lookup_name(target));
    return refusal ? answer_error(refusal) : ANSWER_CONTINUE;
}

/* A name that cannot be noted only stays the user's, so such a call is never refused. */
static void note_new_name(Nodelete *nodelete, const Call *call)
{
    g_autoptr(Lookup) target = lookup_new(call->thread, &call->target);
    if (!target || !is_guarded(nodelete, lookup_folder(target)))
        return;
    if (call->effect != CALL_RENAMES) {
        made_names_create(nodelete->made, lookup_folder(target), lookup_name(target));
        return;
    }
    g_autoptr(Lookup) source = lookup_new(call->thread, &call->source);
    if (!source)
        return;
    made_names_rename(nodelete->made, lookup_folder(source), lookup_name(source), lookup_folder(target),
                      lookup_name(target), call->flags & RENAME_EXCHANGE);
}

bool nodelete_is_in_use(const Nodelete *nodelete)
{
    return nodelete->roots->len > 0;
}

Answer nodelete_judge(Nodelete *nodelete, const Call *call)
{
    if (!nodelete_is_in_use(nodelete))
        return ANSWER_CONTINUE;
    if (call->effect == CALL_REMOVES)
        return judge_removal(nodelete, call);
    if (call_makes_name(call))
        note_new_name(nodelete, call);
    return ANSWER_CONTINUE;
}

Nodelete *nodelete_new(void)
{
    Nodelete *nodelete = g_new(Nodelete, 1);
    *nodelete = (Nodelete){g_ptr_array_new_with_free_func(share_root_free), made_names_new(nullptr)};
    return nodelete;
}

void nodelete_remember_in(Nodelete *nodelete, const char *path)
{
    made_names_free(nodelete->made);
    nodelete->made = made_names_new(path);
}

void nodelete_free(Nodelete *nodelete)
{
    g_ptr_array_unref(nodelete->roots);
    made_names_free(nodelete->made);
    g_free(nodelete);
}

static void add_root(GPtrArray *roots, const Share *share, dev_t device, ino_t inode)
{
    ShareRoot *root = g_new(ShareRoot, 1);
    *root = (ShareRoot){g_strdup(share->target), device, inode, share->mode == SHARE_NODELETE};
    g_ptr_array_add(roots, root);
}

/* When the host puts another folder in a share's place, running commands still have the old one. */
static void keep_replaced_roots(const Nodelete *nodelete, const Spec *spec, GPtrArray *roots)
{
    FOR_EACH (const ShareRoot, old, nodelete->roots) {
        const Share *share = spec_find_share(spec, old->target);
        bool still_nodelete = old->nodelete && share && share->mode == SHARE_NODELETE;
        if (still_nodelete && !find_root(roots, old->device, old->inode))
            add_root(roots, share, old->device, old->inode);
    }
}

bool nodelete_set_shares(Nodelete *nodelete, const Spec *spec, GError **error)
{
    if (!spec_has_mode(spec, SHARE_NODELETE)) {
        g_ptr_array_set_size(nodelete->roots, 0);
        return true;
    }
    g_autoptr(GPtrArray) roots = g_ptr_array_new_with_free_func(share_root_free);
    FOR_EACH (const Share, share, spec->shares) {
        struct stat status;
        if (stat(share->source, &status) == 0)
            add_root(roots, share, status.st_dev, status.st_ino);
        else if (share->mode == SHARE_NODELETE)
            return fail_errno(error, "cannot guard %s ('berth umount' drops the share)", share->source);
    }
    keep_replaced_roots(nodelete, spec, roots);
    g_ptr_array_unref(nodelete->roots);
    nodelete->roots = g_steal_pointer(&roots);
    return true;
}
