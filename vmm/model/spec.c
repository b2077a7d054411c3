#include "model/spec.h"

const char *const backend_names[] = {"", "auto", "vm", "namespace", nullptr};
const char *const accel_names[] = {"", "kvm", "tcg", nullptr};

const RecordType share_type = {
    sizeof(Share),
    (const Field[]){
        FIELD(Share, source),
        FIELD(Share, target),
        FIELD(Share, mode),
        FIELD(Share, own),
        FIELD(Share, changes),
        {0},
    },
};

const RecordType spec_type = {
    sizeof(Spec),
    (const Field[]){
        FIELD(Spec, format),
        FIELD(Spec, backend),
        FIELD(Spec, accel),
        FIELD(Spec, last_backend),
        FIELD(Spec, read_only),
        RECORDS(Spec, shares, &share_type),
        FIELD(Spec, hidden),
        FIELD(Spec, protected),
        FIELD(Spec, unprotected),
        FIELD(Spec, hosts),
        FIELD(Spec, published),
        FIELD(Spec, env),
        FIELD(Spec, workdir),
        FIELD(Spec, git_name),
        FIELD(Spec, git_email),
        FIELD(Spec, timeout_ms),
        FIELD(Spec, memory),
        FIELD(Spec, cpus),
        FIELD(Spec, pids),
        FIELD(Spec, allow_escalation),
        FIELD(Spec, home),
        FIELD(Spec, root),
        FIELD(Spec, spare),
        FIELD(Spec, image),
        {0},
    },
};

const RecordType open_request_type = {
    sizeof(OpenRequest),
    (const Field[]){
        FIELD(OpenRequest, mode),
        FIELD(OpenRequest, name),
        RECORDS(OpenRequest, spec, &spec_type),
        FIELD(OpenRequest, one_command),
        FIELD(OpenRequest, timings),
        FIELD(OpenRequest, cold),
        FIELD(OpenRequest, leased),
        FIELD(OpenRequest, temporary),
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
    return nullptr;
}

bool spec_has_mode(const Spec *spec, ShareMode mode)
{
    FOR_EACH (const Share, share, spec->shares)
        if (share->mode == mode)
            return true;
    return false;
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

static const Share *nearest_share(const Spec *spec, const char *path, bool on_host)
{
    const Share *nearest = nullptr;
    const char *shortest = nullptr;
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
    return nearest_share(spec, host_path, true);
}

char *spec_path_inside(const Spec *spec, const char *host_path)
{
    const Share *share = nearest_share(spec, host_path, true);
    return share ? path_join(share->target, path_below(host_path, share->source)) : nullptr;
}

char *spec_path_on_host(const Spec *spec, const char *inside_path)
{
    const Share *share = nearest_share(spec, inside_path, false);
    return share ? path_join(share->source, path_below(inside_path, share->target)) : nullptr;
}

char *spec_default_directory(const Spec *spec, const char *host_directory)
{
    char *inside = host_directory ? spec_path_inside(spec, host_directory) : nullptr;
    FOR_EACH (const Share, share, spec->shares)
        if (!inside && !share->own && g_file_test(share->source, G_FILE_TEST_IS_DIR))
            inside = g_strdup(share->target);
    return inside ? inside : g_strdup(spec_home(spec));
}
