#include "model/spec.h"

const char *const backend_names[] = {"", "auto", "vm", "namespace", NULL};
const char *const accel_names[] = {"", "kvm", "tcg", NULL};

const RecordType share_type = {
    sizeof(Share),
    (const Field[]){
        FIELD(Share, source, FIELD_STRING),
        FIELD(Share, target, FIELD_STRING),
        FIELD(Share, mode, FIELD_UINT),
        FIELD(Share, own, FIELD_UINT),
        FIELD(Share, changes, FIELD_STRING),
        {0},
    },
};

const RecordType spec_type = {
    sizeof(Spec),
    (const Field[]){
        FIELD(Spec, format, FIELD_UINT),
        FIELD(Spec, backend, FIELD_UINT),
        FIELD(Spec, accel, FIELD_UINT),
        FIELD(Spec, last_backend, FIELD_UINT),
        FIELD(Spec, read_only, FIELD_UINT),
        FIELD(Spec, shares, FIELD_RECORDS, &share_type),
        FIELD(Spec, hidden, FIELD_STRINGS),
        FIELD(Spec, protected, FIELD_STRINGS),
        FIELD(Spec, unprotected, FIELD_STRINGS),
        FIELD(Spec, hosts, FIELD_STRINGS),
        FIELD(Spec, published, FIELD_STRINGS),
        FIELD(Spec, env, FIELD_STRINGS),
        FIELD(Spec, workdir, FIELD_STRING),
        FIELD(Spec, git_name, FIELD_STRING),
        FIELD(Spec, git_email, FIELD_STRING),
        FIELD(Spec, timeout_ms, FIELD_UINT64),
        FIELD(Spec, memory, FIELD_UINT64),
        FIELD(Spec, cpus, FIELD_UINT),
        FIELD(Spec, pids, FIELD_UINT),
        FIELD(Spec, allow_escalation, FIELD_UINT),
        FIELD(Spec, home, FIELD_STRING),
        FIELD(Spec, root, FIELD_UINT),
        FIELD(Spec, spare, FIELD_UINT),
        FIELD(Spec, image, FIELD_STRING),
        {0},
    },
};

const RecordType opening_type = {
    sizeof(Opening),
    (const Field[]){
        FIELD(Opening, mode, FIELD_UINT),
        FIELD(Opening, name, FIELD_STRING),
        FIELD(Opening, spec, FIELD_RECORDS, &spec_type),
        FIELD(Opening, one_command, FIELD_UINT),
        FIELD(Opening, timings, FIELD_UINT),
        FIELD(Opening, cold, FIELD_UINT),
        FIELD(Opening, leased, FIELD_UINT),
        FIELD(Opening, temporary, FIELD_UINT),
        {0},
    },
};

Share *share_new(const char *source, const char *target, ShareMode mode)
{
    Share *share = record_new(&share_type);
    share->source = g_strdup(source);
    share->target = g_strdup(target);
    share->mode = mode;
    return share;
}

Share *spec_find_share(const Spec *spec, const char *target)
{
    FOR_EACH (Share, share, spec->shares)
        if (g_str_equal(share->target, target))
            return share;
    return NULL;
}

gboolean spec_has_mode(const Spec *spec, ShareMode mode)
{
    FOR_EACH (const Share, share, spec->shares)
        if (share->mode == mode)
            return TRUE;
    return FALSE;
}

void spec_take_backend(Spec *spec, const Spec *asked)
{
    if (asked->backend && asked->backend != spec->backend)
        spec->accel = ACCEL_UNSET;
    spec->backend = asked->backend ? asked->backend : spec->backend;
    spec->accel = asked->accel ? asked->accel : spec->accel;
}

const char *spec_home(const Spec *spec)
{
    return spec->home ? spec->home : SANDBOX_HOME;
}

static const Share *nearest_share(const Spec *spec, const char *path, gboolean on_host)
{
    const Share *nearest = NULL;
    const char *shortest = NULL;
    FOR_EACH (const Share, share, spec->shares) {
        const char *below = path_below(path, on_host ? share->source : share->target);
        if (below && (!shortest || strlen(below) < strlen(shortest))) {
            shortest = below;
            nearest = share;
        }
    }
    return nearest;
}

const Share *spec_share_of(const Spec *spec, const char *host_path)
{
    return nearest_share(spec, host_path, TRUE);
}

char *spec_path_inside(const Spec *spec, const char *host_path)
{
    const Share *share = nearest_share(spec, host_path, TRUE);
    return share ? path_join(share->target, path_below(host_path, share->source)) : NULL;
}

char *spec_path_on_host(const Spec *spec, const char *inside_path)
{
    const Share *share = nearest_share(spec, inside_path, FALSE);
    return share ? path_join(share->source, path_below(inside_path, share->target)) : NULL;
}

char *spec_default_directory(const Spec *spec, const char *host_directory)
{
    char *inside = host_directory ? spec_path_inside(spec, host_directory) : NULL;
    FOR_EACH (const Share, share, spec->shares)
        if (!inside && !share->own && g_file_test(share->source, G_FILE_TEST_IS_DIR))
            inside = g_strdup(share->target);
    return inside ? inside : g_strdup(spec_home(spec));
}
