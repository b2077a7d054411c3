#include "keeper/ripgrep.h"

#include "util/places.h"
#include "util/tools.h"
#include "view/software.h"

#define RIPGREP_FOLDER "/run/ripgrep"

static void add_file(Ripgrep *ripgrep, const char *path, const char *name)
{
    char *inside = path_join(RIPGREP_FOLDER, name);
    Layer *layer = record_new(&layer_type);
    layer->source = g_strdup(path);
    layer->path = g_strconcat(EXPORT_SHARES, inside, nullptr);
    layer->read_only = true;
    g_ptr_array_add(ripgrep->layers, layer);
    g_ptr_array_add(ripgrep->mounts, inside);
}

/* ldd's lines are "NAME => PATH (ADDRESS)", and for the loader "PATH (ADDRESS)". */
static void add_library(Ripgrep *ripgrep, const GPtrArray *software, char *line)
{
    g_auto(GStrv) words = g_strsplit(g_strstrip(line), " ", -1);
    guint count = g_strv_length(words);
    if (count < 2 || *words[count - 2] != '/')
        return;
    g_autofree char *path = path_resolve(words[count - 2]);
    if (!path)
        return;
    /* LD_LIBRARY_PATH may lead into a share, where a command could have planted a link to any file. */
    if (!is_system_path(path) && !software_holds(software, path))
        return;
    if (strstr(path, "/ld-")) {
        add_file(ripgrep, path, "loader");
        strings_add(ripgrep->argv, RIPGREP_FOLDER "/loader", "--library-path", RIPGREP_FOLDER, nullptr);
    } else if (!strchr(words[0], '/')) {
        add_file(ripgrep, path, words[0]);
    }
}

/* A static ripgrep needs no ldd. Another one fails to start without, and names the library that it misses. */
static void add_libraries(Ripgrep *ripgrep, const char *program)
{
    g_autofree char *ldd = find_tool("ldd", nullptr, nullptr);
    if (!ldd)
        return;
    g_autofree char *listing = tool_output((const char *[]){ldd, program, nullptr}, false);
    g_auto(GStrv) lines = g_strsplit(listing ? listing : "", "\n", -1);
    g_autoptr(GPtrArray) software = software_find(g_getenv("PATH"));
    for (char **line = lines; *line; line++)
        add_library(ripgrep, software, *line);
}

static char *find_program(const Spec *spec)
{
    g_autofree char *found = find_tool("rg", nullptr, nullptr);
    if (!found)
        found = path_join(g_get_home_dir(), ".cargo/bin/rg");
    /* In a share, a command could have made it a link to any program of the user's. */
    if (spec_share_of(spec, found) && !is_system_path(found))
        return nullptr;
    return path_resolve(found);
}

Ripgrep *ripgrep_find(const Spec *spec, GError **error)
{
    g_autofree char *program = find_program(spec);
    if (!program) {
        g_set_error(error, BERTH_ERROR, BERTH_ERROR_UNAVAILABLE,
                    "glob and grep need ripgrep on the host; install the package ripgrep");
        return nullptr;
    }
    Ripgrep *ripgrep = g_new(Ripgrep, 1);
    *ripgrep = (Ripgrep){strings_new(), g_ptr_array_new_with_free_func(record_free), strings_new()};
    if (is_system_path(program) && !spec->image) {
        strings_add(ripgrep->argv, program, nullptr);
        return ripgrep;
    }
    add_libraries(ripgrep, program);
    add_file(ripgrep, program, "rg");
    strings_add(ripgrep->argv, RIPGREP_FOLDER "/rg", nullptr);
    return ripgrep;
}

void ripgrep_free(Ripgrep *ripgrep)
{
    g_ptr_array_unref(ripgrep->argv);
    g_ptr_array_unref(ripgrep->layers);
    g_ptr_array_unref(ripgrep->mounts);
    g_free(ripgrep);
}

bool ripgrep_is_needed(const Command *command)
{
    const char *tool = command->argv->pdata[0];
    return command->flags & COMMAND_FILE_TOOL && (g_str_equal(tool, "glob") || g_str_equal(tool, "grep"));
}
