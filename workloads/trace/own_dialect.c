/* The trace that measfs record writes. */
#include "base/text.h"
#include "workloads/trace/dialect.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#define HEADING   "measfs trace 1"
#define MAX_WORDS 8

/* Decodes %XX in place. */
static bool unescape(char *word)
{
    char *to = word;

    for (; *word; to++) {
        if (*word != '%') {
            *to = *word++;
            continue;
        }
        if (!isxdigit((unsigned char)word[1]) || !isxdigit((unsigned char)word[2]))
            return false;
        *to = (char)strtoul((char[]){word[1], word[2], '\0'}, NULL, 16);
        if (!*to)
            return false;
        word += 3;
    }
    *to = '\0';
    return true;
}

static int parse_argument(char kind, char *word, struct trace_event *event, uint64_t **number,
                          struct error *error)
{
    const uint64_t max = kind == 'o' ? MAX_OFFSET : kind == 'l' ? MAX_LENGTH : 07777;

    if (kind != 'p' && kind != 't')
        return text_to_number(word, 0, max, (*number)++)
                   ? 0
                   : fail(error, -EINVAL, "not a number, or too large: %.80s", word);
    if (!unescape(word) || strlen(word) >= PATH_MAX)
        return fail(error, -EINVAL, "a path is too long, or has a bad %%XX");
    if (kind == 'p')
        return trace_path_from(word, event->other, error);
    stpcpy(event->other, word);
    return 0;
}

/* MICROSECONDS PID ACTION PATH ARGUMENT... Returns 1 or -EINVAL. */
static int parse_operation(char *line, struct trace_event *event, struct error *error)
{
    char *words[MAX_WORDS], *rest;
    uint64_t *number = event->numbers, pid;
    const char *kinds;
    size_t count = 0;
    int err;

    for (char *word = strtok_r(line, BLANKS, &rest); word && count < MAX_WORDS;
         word = strtok_r(NULL, BLANKS, &rest))
        words[count++] = word;
    if (count < 4 || !text_to_number(words[0], 0, MAX_US, &event->at_us) ||
        !text_to_number(words[1], 0, UINT32_MAX, &pid))
        return fail(error, -EINVAL, "expected microseconds, a pid, an operation and a path");
    for (event->action = 0; event->action < TRACE_ACTIONS; event->action++)
        if (strcmp(words[2], trace_action_name(event->action)) == 0)
            break;
    if (event->action == TRACE_ACTIONS)
        return fail(error, -EINVAL, "unknown operation %.80s", words[2]);
    kinds = trace_action_arguments(event->action);
    if (count != 4 + strlen(kinds))
        return fail(error, -EINVAL, "the wrong number of arguments for %.80s", words[2]);
    err = unescape(words[3]) ? trace_path_from(words[3], event->path, error)
                             : fail(error, -EINVAL, "a path has a bad %%XX");
    for (size_t i = 4; !err && i < count; i++)
        err = parse_argument(kinds[i - 4], words[i], event, &number, error);
    event->thread = (uint32_t)pid;
    return err ? err : 1;
}

static bool is_heading(const char *line)
{
    return strcmp(line, HEADING) == 0;
}

/* Reads a comment such as "# took 12". Any other one leaves the number as it is. */
static void read_comment(const char *comment, const char *start, uint64_t *number)
{
    uint64_t found;

    if (strncmp(comment, start, strlen(start)) == 0 &&
        text_to_number(comment + strlen(start), 0, MAX_OFFSET, &found))
        *number = found;
}

/* A line has the time at which its operation ended. */
static int parse_own(struct reading *reading, char *line, struct error *error)
{
    struct trace_event *event = &reading->event;
    int result;

    if (!reading->has_begun) {
        reading->has_begun = true;
        return is_heading(line) ? 0
                                : fail(error, -EINVAL, "expected '" HEADING "', not %.80s", line);
    }
    if (*line == '#') {
        uint64_t dropped = 0;

        read_comment(line, "# dropped ", &dropped);
        read_comment(line, "# took ", &reading->own.took_us);
        read_comment(line, "# size ", &reading->own.size);
        reading->dropped += dropped;
        return 0;
    }
    result = parse_operation(line, event, error);
    event->took_us = MIN(reading->own.took_us, event->at_us);
    event->at_us -= event->took_us;
    if (event->action == TRACE_OPEN)
        event->numbers[0] = reading->own.size;
    reading->own.took_us = reading->own.size = 0;
    return result;
}

const struct dialect own_dialect = {"measfs", is_heading, parse_own};
