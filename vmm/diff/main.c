/* berth-diff FORMAT NAME [PATH...]: apart from berth itself, which would otherwise load libgit2 at every
 * start. */
#include "diff/patch.h"
#include "util/values.h"
#include "json/report.h"

#include <git2.h>

typedef struct {
    BerthDiffFormat format;
    bool terminal, colour;
    gsize files, added, removed;
} Printer;

static const char *type_name(mode_t mode)
{
    return S_ISDIR(mode) ? "directory" : S_ISLNK(mode) ? "symlink" : "file";
}

static const char *status_name(const Change *change)
{
    return !change->old.mode ? "added" : !change->new.mode ? "deleted" : "modified";
}

static const char *colour_of(const char *line)
{
    return *line == '+'                      ? "32"
           : *line == '-'                    ? "31"
           : *line == '@'                    ? "36"
           : g_str_has_prefix(line, "diff ") ? "1"
                                             : "0";
}

/* Files hold whatever a command wrote, and a terminal would obey it. */
static void print_for_terminal(const Printer *printer, GString *text)
{
    for (char *nul = text->str; (nul += strlen(nul)) < text->str + text->len;)
        *nul = '?';
    g_auto(GStrv) lines = g_strsplit(text->str, "\n", -1);
    for (char **line = lines; *line && line[1]; line++) {
        g_auto(GStrv) cells = g_strsplit(*line, "\t", -1);
        if (printer->colour)
            printf("\033[%sm", colour_of(*line));
        for (char **cell = cells; *cell; cell++) {
            g_autofree char *safe = printable(*cell);
            printf("%s%s", cell == cells ? "" : "\t", safe);
        }
        puts(printer->colour ? "\033[m" : "");
    }
}

static void print_stat(const Change *change, const char *name, const Patch *patch)
{
    g_autofree char *safe = printable(name);
    bool folder = S_ISDIR(change->new.mode ? change->new.mode : change->old.mode);
    printf(" %s%s | %s", safe, folder ? "/" : "", status_name(change));
    if (patch->binary)
        printf(", binary");
    else if (patch->added + patch->removed > 0)
        printf(", +%zu -%zu", patch->added, patch->removed);
    if (change->old.mode && change->new.mode && change->old.mode != change->new.mode)
        printf(", mode %o => %o", change->old.mode, change->new.mode);
    puts(change->conflict ? ", changed on the host" : "");
}

static void put_mode(GVariantBuilder *object, const char *key, mode_t mode)
{
    g_autofree char *octal = mode ? g_strdup_printf("%06o", mode) : nullptr;
    put_text(object, key, octal);
}

static void print_json(const Printer *printer, const Review *review, const Change *change, const Patch *patch)
{
    GVariantBuilder object = G_VARIANT_BUILDER_INIT(G_VARIANT_TYPE_VARDICT);
    put_text(&object, "share", review->share->target);
    put_text(&object, "path", change->path);
    put_text(&object, "status", status_name(change));
    put_text(&object, "type", type_name(change->new.mode ? change->new.mode : change->old.mode));
    put_mode(&object, "old_mode", change->old.mode);
    put_mode(&object, "new_mode", change->new.mode);
    g_variant_builder_add(&object, "{sv}", "binary", g_variant_new_boolean(patch->binary));
    g_variant_builder_add(&object, "{sv}", "added", g_variant_new_int64((gint64)patch->added));
    g_variant_builder_add(&object, "{sv}", "removed", g_variant_new_int64((gint64)patch->removed));
    g_variant_builder_add(&object, "{sv}", "conflict", g_variant_new_boolean(change->conflict));
    g_autoptr(GVariant) whole = g_variant_ref_sink(g_variant_builder_end(&object));
    g_autofree char *text = json_text(whole, false);
    printf("%s%s", printer->files ? ",\n " : "[", text);
}

static bool print_change(Printer *printer, const Review *review, const Change *change, bool several_shares,
                         GError **error)
{
    g_autofree char *name = path_join(several_shares ? review->share->target + 1 : "", change->path);
    g_autoptr(GString) text = g_string_new(nullptr);
    Patch patch = {.text = text};
    if (!patch_add_change(&patch, review, change, name, error))
        return false;
    if (printer->format == BERTH_DIFF_JSON)
        print_json(printer, review, change, &patch);
    else if (printer->format == BERTH_DIFF_STAT)
        print_stat(change, name, &patch);
    else if (printer->terminal)
        print_for_terminal(printer, text);
    else
        fwrite(text->str, 1, text->len, stdout);
    printer->files++;
    printer->added += patch.added;
    printer->removed += patch.removed;
    return true;
}

/* A folder that comes or goes with its contents needs no line of its own. */
static bool is_implied(const GPtrArray *changes, guint index)
{
    const Change *change = changes->pdata[index];
    guint neighbour = change->new.mode ? index + 1 : index - 1;
    return (!change->old.mode || !change->new.mode) && neighbour < changes->len &&
           path_below(((Change *)changes->pdata[neighbour])->path, change->path);
}

static bool print_changes(Printer *printer, const char *name, const char *const *paths, GError **error)
{
    g_autoptr(Store) store = store_open(name, error);
    g_autoptr(Spec) spec = store ? store_read_spec(store, error) : nullptr;
    g_autoptr(GPtrArray) reviews = spec ? reviews_select(store, spec, paths, nullptr, error) : nullptr;
    if (!reviews)
        return false;
    /* A pager may keep this waiting for hours. */
    FOR_EACH (Review, review, reviews)
        close_fd(&review->folder);
    FOR_EACH (const Review, review, reviews) {
        for (guint i = 0; i < review->changes->len; i++) {
            const Change *change = review->changes->pdata[i];
            if (change->selected && !is_implied(review->changes, i) &&
                !print_change(printer, review, change, reviews->len > 1, error))
                return false;
        }
    }
    if (printer->format == BERTH_DIFF_JSON)
        puts(printer->files ? "]" : "[]");
    if (printer->format == BERTH_DIFF_STAT && printer->files)
        printf(" %zu changed, %zu insertions(+), %zu deletions(-)\n", printer->files, printer->added,
               printer->removed);
    return (fflush(stdout) == 0 && !ferror(stdout)) || fail_errno(error, "cannot write the diff");
}

int main(int argc, char **argv)
{
    if (argc < 3)
        return EXIT_FAILURE;
    g_autoptr(GError) error = nullptr;
    Printer printer = {.format = (BerthDiffFormat)g_ascii_strtoull(argv[1], nullptr, 10),
                       .terminal = isatty(STDOUT_FILENO),
                       .colour = wants_colour(STDOUT_FILENO)};
    reset_signals();
    git_libgit2_init();
    if (print_changes(&printer, argv[2], (const char *const *)argv + 3, &error))
        return EXIT_SUCCESS;
    fputs(error->message, stderr);
    return EXIT_FAILURE;
}
