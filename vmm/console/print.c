#include "console/print.h"

#include "util/log.h"

static _Atomic bool progress_showing;

void clear_progress(void)
{
    if (progress_showing)
        fputs("\r\033[K", stderr);
    progress_showing = false;
}

/* With a carriage return on a terminal, which may be in raw mode. */
static void print_line(const char *prefix, const char *text)
{
    g_autofree char *safe = printable(text);
    clear_progress();
    fprintf(stderr, "%s%s%s\n", prefix, safe, isatty(STDERR_FILENO) ? "\r" : "");
}

/* GLib's own writer would put debug lines on stdout, among the command's output. */
static GLogWriterOutput write_log(GLogLevelFlags level, const GLogField *fields, gsize count, gpointer unused)
{
    if (!(level & (G_LOG_LEVEL_DEBUG | G_LOG_LEVEL_INFO)))
        return g_log_writer_default(level, fields, count, nullptr);
    const char *domain = log_field(fields, count, "GLIB_DOMAIN");
    if (!is_berth_domain(domain) || g_log_writer_default_would_drop(level, domain))
        return G_LOG_WRITER_HANDLED;
    int saved = errno;
    g_autofree char *line = g_strconcat(domain, ": ", log_field(fields, count, "MESSAGE"), nullptr);
    print_line("debug: ", line);
    errno = saved;
    return G_LOG_WRITER_HANDLED;
}

void log_to_stderr(void)
{
    g_log_set_writer_func(write_log, nullptr, nullptr);
}

const char *error_code(const GError *error)
{
    g_autoptr(GEnumClass) codes = g_type_class_ref(berth_error_get_type());
    const GEnumValue *code = error->domain == BERTH_ERROR ? g_enum_get_value(codes, error->code) : nullptr;
    return code ? code->value_nick : "failed";
}

int report_failure(const GError *error)
{
    g_auto(GStrv) lines = g_strsplit(error->message, BERTH_ERROR_DETAIL, -1);
    for (char **line = lines; *line; line++)
        print_line(line == lines ? "berth: " : &BERTH_ERROR_DETAIL[1], *line);
    return exit_status_of(error);
}

void print_notice(gpointer source, BerthNotice kind, const char *text, gpointer unused)
{
    bool has_text = kind != BERTH_NOTICE_STARTED && kind != BERTH_NOTICE_SUSPENDED;
    if (!has_text || (kind == BERTH_NOTICE_REFUSED && !isatty(STDERR_FILENO)))
        return;
    if (kind == BERTH_NOTICE_REQUESTED) {
        g_autofree char *advice =
            g_strdup_printf("waiting for 'berth approve %s' or 'berth reject %s'", text, text);
        print_line("berth: ", advice);
    } else if (kind != BERTH_NOTICE_PROGRESS) {
        print_line("berth: ", text);
    } else if (isatty(STDERR_FILENO)) {
        /* The cursor goes back, so that whatever comes next starts a line. */
        fprintf(stderr, "\r\033[K%s%s\r", *text ? "berth: " : "", text);
        progress_showing = *text != '\0';
    }
}
