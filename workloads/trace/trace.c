#include "workloads/trace/trace.h"

#include "base/text.h"
#include "workloads/trace/dialect.h"

#include <ctype.h>
#include <errno.h>
#include <string.h>

#define MAX_LINE_BYTES 32768
#define LONGEST_MAGIC  5

struct trace {
    FILE *in;
    const struct dialect *dialect; /* NULL until it is known */
    struct reading reading;
    bool has_events;
    char text[MAX_LINE_BYTES + 1];
};

/* Those that go by the number of fields come last. */
static const struct dialect *const dialects[] = {&own_dialect, &iolog_dialect, &blkparse_dialect,
                                                 &msr_dialect, &alibaba_dialect};

/* The one with this name or, for NULL, the one whose traces begin with this line. May be NULL. */
static const struct dialect *find_dialect(const char *name, const char *line)
{
    for (size_t i = 0; i < COUNT_OF(dialects); i++)
        if (name ? strcmp(name, dialects[i]->name) == 0 : dialects[i]->begins_with(line))
            return dialects[i];
    return NULL;
}

bool is_trace_format(const char *name)
{
    return find_dialect(name, "");
}

/* Traces often come in a form that is no text yet. Fails for one that begins like those. */
static int refuse_other_form(const char *start, struct error *error)
{
    static const struct {
        const char *magic;
        const char *advice;
    } forms[] = {
        {"\x1f\x8b", "compressed by gzip; unpack it with zcat"},
        {"\xfd"
         "7zXZ",
         "compressed by xz; unpack it with xzcat"},
        {"\x28\xb5\x2f\xfd", "compressed by zstd; unpack it with zstdcat"},
        {"BZh", "compressed by bzip2; unpack it with bzcat"},
        {"PK\x03\x04", "a ZIP archive; unpack it with unzip"},
        {"\x07tae", "blktrace's binary output; turn it into text with blkparse"},
    };

    for (size_t i = 0; i < COUNT_OF(forms); i++)
        if (strncmp(start, forms[i].magic, strlen(forms[i].magic)) == 0)
            return fail(error, -EINVAL, "the file is %s", forms[i].advice);
    return 0;
}

/* Yields the next line that is not blank, trimmed. Returns 1, 0 at the end, or -EINVAL. */
static int read_line(struct trace *trace, char **line, struct error *error)
{
    for (int byte = 0; byte != EOF;) {
        struct text text;
        size_t length = 0;

        trace->reading.event.line++;
        while ((byte = getc_unlocked(trace->in)) != EOF && byte != '\n' && byte != '\r') {
            if (length == MAX_LINE_BYTES)
                return fail(error, -EINVAL, "longer than 32 KiB");
            trace->text[length++] = (char)byte;
            if (trace->reading.event.line == 1 && length <= LONGEST_MAGIC &&
                refuse_other_form(trace->text, error))
                return -EINVAL;
        }
        if (byte == '\r' && (byte = getc_unlocked(trace->in)) != '\n')
            ungetc(byte, trace->in);
        while (length && isblank((unsigned char)trace->text[length - 1]))
            length--;
        trace->text[length] = '\0';
        if (text_from_bytes(&text, trace->text, length, error) != 0)
            return -EINVAL;
        *line = trace->text + (length - text.size);
        *line += strspn(*line, BLANKS);
        if (**line)
            return 1;
    }
    return ferror(trace->in) ? fail(error, -EINVAL, "%s", strerror(errno)) : 0;
}

/* A spreadsheet writes #N/A, #DIV/0! and the like for a value, which must not pass for a comment.
 */
static bool is_comment(const char *line)
{
    char cell[16];

    snprintf(cell, sizeof(cell), "%.*s", (int)strcspn(line, ",;"), line);
    return *line == '#' &&
           !IS_ONE_OF(cell, "#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!");
}

/* Reads up to the next event. Returns 1, 0 at the end, or -EINVAL. */
static int next_event(struct trace *trace, const char *format, struct error *error)
{
    char *line = trace->text;
    int result;

    while ((result = read_line(trace, &line, error)) > 0) {
        if (*line == '#' && is_csv_heading(line + 1))
            line++;
        /* In a trace of our own, some comments have a meaning. A script is no trace at all. */
        if (is_comment(line) && line[1] != '!' && trace->dialect != &own_dialect)
            continue;
        if (!trace->dialect)
            trace->dialect = find_dialect(format, line);
        if (!trace->dialect)
            return fail(error, -EINVAL,
                        "expected a trace in the format " TRACE_FORMATS ", not %.80s", line);
        trace->reading.event.other[0] = '\0';
        result = trace->dialect->parse(&trace->reading, line, error);
        if (result)
            break;
    }
    trace->has_events |= result > 0;
    if (result || trace->has_events)
        return result;
    trace->reading.event.line = 1;
    return fail(error, -EINVAL, "%s",
                trace->dialect ? "from here to its end, the trace has nothing to play"
                               : "the file is empty");
}

static int visit(struct trace_reader *reader, struct trace_event *event, struct error *error)
{
    const enum trace_action action = event->action;
    int result = 0;

    if (event->flushes_first) {
        event->action = TRACE_FDATASYNC;
        result = reader->visit(reader->context, event, error);
        event->action = action;
    }
    if (!result)
        result = reader->visit(reader->context, event, error);
    if (!result && event->flushes_after) {
        event->action = TRACE_FDATASYNC;
        result = reader->visit(reader->context, event, error);
    }
    return result;
}

int trace_read(struct trace_reader *reader, FILE *in, struct error *error)
{
    struct trace trace = {.in = in};
    int result;

    while ((result = next_event(&trace, reader->format, error)) > 0) {
        result = visit(reader, &trace.reading.event, error);
        if (result)
            return result;
    }
    reader->format = trace.dialect ? trace.dialect->name : NULL;
    reader->dropped = trace.reading.dropped;
    return fail_in(error, result, "line %ju", (uintmax_t)trace.reading.event.line);
}
