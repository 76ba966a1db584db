/* The iologs of fio, in versions 2 and 3. They name no threads, so each is one stream. */
#include "base/text.h"
#include "workloads/trace/dialect.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/param.h>

/* Cuts off the last word; "" if there is only one. fio does not escape the blanks in a name. */
static const char *cut_last_word(char *line)
{
    char *end = line + strlen(line), *word;

    while (end > line && !isblank((unsigned char)end[-1]))
        end--;
    word = end;
    while (end > line && isblank((unsigned char)end[-1]))
        *--end = '\0';
    return word == line ? "" : word;
}

/* [MICROSECONDS] PATH ACTION [OFFSET LENGTH]. Returns 1, 0 for a line with no event, or -EINVAL. */
static int parse_entry(struct reading *reading, char *line, struct error *error)
{
    static const struct {
        const char *name;
        enum trace_action action;
        bool has_range;
    } verbs[] = {{"open", TRACE_OPEN, false},         {"close", TRACE_CLOSE, false},
                 {"add", TRACE_ACTIONS, false},       {"read", TRACE_READ, true},
                 {"write", TRACE_WRITE, true},        {"sync", TRACE_FSYNC, true},
                 {"datasync", TRACE_FDATASYNC, true}, {"trim", TRACE_FALLOCATE, true},
                 {"wait", TRACE_ACTIONS, true},       {"sync_file_range", TRACE_FDATASYNC, true},
                 {"syncfs", TRACE_FSYNC, true}};
    struct trace_event *event = &reading->event;
    uint64_t at_us = 0;
    const char *verb;
    bool has_range;

    if (reading->iolog.version == 3 &&
        (!text_to_number(strsep(&line, BLANKS), 0, MAX_US, &at_us) || !line))
        return fail(error, -EINVAL, "expected microseconds, a file and an action");
    if (reading->iolog.version == 3)
        event->at_us = MIN(reading->iolog.base_us + at_us, MAX_US);
    line += strspn(line, BLANKS);
    verb = cut_last_word(line);
    has_range = isdigit((unsigned char)*verb);
    if (has_range && (!text_to_number(verb, 0, MAX_OFFSET, &event->numbers[1]) ||
                      !text_to_number(cut_last_word(line), 0, MAX_OFFSET, &event->numbers[0])))
        return fail(error, -EINVAL, "expected an offset and a length of up to 1 PiB");
    verb = has_range ? cut_last_word(line) : verb;
    if (has_range && event->numbers[1] > MAX_LENGTH && strcmp(verb, "trim") != 0)
        return fail(error, -EINVAL, "expected an offset and a length of up to 1 GiB");

    for (size_t i = 0; i < COUNT_OF(verbs); i++) {
        if (strcmp(verb, verbs[i].name) != 0 || has_range != verbs[i].has_range)
            continue;
        if (strcmp(verb, "wait") == 0 && event->at_us < MAX_US)
            event->at_us += event->numbers[0];
        event->action = verbs[i].action;
        event->numbers[0] *= has_range;
        event->numbers[2] = FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE;
        return trace_path_from(line, event->path, error) ? -EINVAL : event->action != TRACE_ACTIONS;
    }
    return fail(error, -EINVAL, "unknown action, or the wrong arguments for it: %.80s", verb);
}

static bool is_heading(const char *line)
{
    return strcmp(line, "fio version 2 iolog") == 0 || strcmp(line, "fio version 3 iolog") == 0;
}

/* fio appends to a log. A further job or run begins with a heading, and its clock from 0. */
static int parse_iolog(struct reading *reading, char *line, struct error *error)
{
    if (is_heading(line)) {
        reading->has_begun = true;
        reading->iolog.version = strchr(line, '2') ? 2 : 3;
        reading->iolog.base_us = reading->event.at_us;
        return 0;
    }
    return reading->has_begun
               ? parse_entry(reading, line, error)
               : fail(error, -EINVAL, "expected 'fio version 2 iolog' (or 3), not %.80s", line);
}

const struct dialect iolog_dialect = {"fio", is_heading, parse_iolog};
