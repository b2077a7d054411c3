#include "model/spec.h"

#include "model/option-table.h"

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
        {},
    },
};

/* What format 1 began with, in the order in which it is stored, and then what no option sets. */
static const Field first_fields[] = {
    FIELD(Spec, format),      FIELD(Spec, backend),
    FIELD(Spec, accel),       FIELD(Spec, last_backend),
    FIELD(Spec, read_only),   RECORDS(Spec, shares, &share_type),
    FIELD(Spec, hidden),      FIELD(Spec, protected),
    FIELD(Spec, unprotected), FIELD(Spec, hosts),
    FIELD(Spec, published),   FIELD(Spec, env),
    FIELD(Spec, workdir),     FIELD(Spec, git_name),
    FIELD(Spec, git_email),   FIELD(Spec, timeout_ms),
    FIELD(Spec, memory),      FIELD(Spec, cpus),
    FIELD(Spec, pids),        FIELD(Spec, allow_escalation),
    FIELD(Spec, home),        FIELD(Spec, root),
    FIELD(Spec, spare),       FIELD(Spec, image),
    FIELD(Spec, git_branch),  FIELD(Spec, git_project),
};

/* Those, and then the stored options that came later. It ends with a field that has no name. */
static constexpr gsize MAX_SPEC_FIELDS = 64;
static Field spec_fields[MAX_SPEC_FIELDS + 1];
const RecordType spec_type = {sizeof(Spec), spec_fields};

static void add_spec_field(const Field *field)
{
    Field *slot = spec_fields;
    while (slot->name && slot->offset != field->offset)
        slot++;
    g_assert(slot < spec_fields + MAX_SPEC_FIELDS);
    *slot = *field;
}

/* Empty fields are not stored, so a new option changes no definition that does not use it. */
[[gnu::constructor]] static void collect_spec_fields(void)
{
    for (gsize i = 0; i < G_N_ELEMENTS(first_fields); i++)
        add_spec_field(&first_fields[i]);
    for (const Option *option = option_table; option->info.name; option++)
        if (option->target == TARGET_SPEC)
            add_spec_field(&option->field);
}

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
        {},
    },
};

BackendKind accel_backend(Accel accel)
{
    return accel == ACCEL_UNSET ? BACKEND_UNSET : BACKEND_VM;
}

bool backend_may_take_spare(BackendKind backend)
{
    return backend != BACKEND_NAMESPACE;
}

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
    if (inside)
        return inside;
    FOR_EACH (const Share, share, spec->shares)
        if (!share->own && g_file_test(share->source, G_FILE_TEST_IS_DIR))
            return g_strdup(share->target);
    return g_strdup(spec_home(spec));
}
