#include "workloads/trace/trace.h"

#include "base/text.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#define MAX_WORDS 8
#define BLANKS    " \t"
#define MAX_US    (UINT64_C(1) << 52)

/* What follows the path: p a path, t a target, o an offset, l a length, m a mode or flags. */
static const struct {
    const char *name;
    const char *arguments;
} actions[TRACE_ACTIONS] = {
    [TRACE_OPEN] = {"open", ""},          [TRACE_CLOSE] = {"close", ""},
    [TRACE_READ] = {"read", "ol"},        [TRACE_WRITE] = {"write", "ol"},
    [TRACE_FSYNC] = {"fsync", ""},        [TRACE_FDATASYNC] = {"fdatasync", ""},
    [TRACE_TRUNCATE] = {"truncate", "o"}, [TRACE_FALLOCATE] = {"fallocate", "oom"},
    [TRACE_CREATE] = {"create", "m"},     [TRACE_MKDIR] = {"mkdir", "m"},
    [TRACE_MKFIFO] = {"mkfifo", "m"},     [TRACE_SYMLINK] = {"symlink", "t"},
    [TRACE_LINK] = {"link", "p"},         [TRACE_RENAME] = {"rename", "pm"},
    [TRACE_UNLINK] = {"unlink", ""},      [TRACE_RMDIR] = {"rmdir", ""},
    [TRACE_STAT] = {"stat", ""},          [TRACE_STATDIR] = {"statdir", ""},
    [TRACE_READDIR] = {"readdir", ""},    [TRACE_CHMOD] = {"chmod", "m"},
    [TRACE_UTIME] = {"utime", ""},
};

const char *trace_action_name(enum trace_action action)
{
    return actions[action].name;
}

static int refuse(const struct trace *trace, const char *cause, const char *word)
{
    return complain(trace->complaint, "line %ju: %s%.80s", (uintmax_t)trace->line, cause, word);
}

/* Yields the next line that is not blank, trimmed. Returns 1, 0 at the end, or -EINVAL. */
static int read_line(struct trace *trace, char **line)
{
    for (int byte = 0; byte != EOF;) {
        struct error error;
        struct text text;
        size_t length = 0;

        trace->line++;
        while ((byte = getc_unlocked(trace->in)) != EOF && byte != '\n' && byte != '\r') {
            if (length == TRACE_MAX_LINE_BYTES)
                return refuse(trace, "longer than 32 KiB", "");
            trace->text[length++] = (char)byte;
        }
        if (byte == '\r' && (byte = getc_unlocked(trace->in)) != '\n')
            ungetc(byte, trace->in);
        while (length && isblank((unsigned char)trace->text[length - 1]))
            length--;
        trace->text[length] = '\0';
        if (text_from_bytes(&text, trace->text, length, &error) != 0)
            return refuse(trace, error.text, "");
        *line = trace->text + (length - text.size);
        *line += strspn(*line, BLANKS);
        if (**line)
            return 1;
    }
    return ferror(trace->in) ? refuse(trace, "", strerror(errno)) : 0;
}

int trace_begin(struct trace *trace, FILE *in, const struct complaint *complaint)
{
    char *line;
    int result;

    trace->in = in;
    trace->complaint = complaint;
    trace->line = trace->at_us = trace->dropped = trace->iolog_version = 0;
    result = read_line(trace, &line);
    if (result <= 0)
        return result ? result : complain(complaint, "line 1: the file is empty");
    if (strcmp(line, "fio version 2 iolog") == 0 || strcmp(line, "fio version 3 iolog") == 0)
        trace->iolog_version = strchr(line, '2') ? 2 : 3;
    else if (strcmp(line, "measfs trace 1") != 0)
        return refuse(trace, "expected 'measfs trace 1' or 'fio version 2 iolog' (or 3), not ",
                      line);
    return 0;
}

static bool parse_number(const char *word, uint64_t max, uint64_t *number)
{
    *number = 0;
    for (const char *digit = word; *digit; digit++) {
        if (!isdigit((unsigned char)*digit))
            return false;
        *number = *number * 10 + (uint64_t)(*digit - '0');
        if (*number > max)
            return false;
    }
    return *word;
}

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

static int parse_path(const struct trace *trace, char *word, char path[PATH_MAX])
{
    char *end = path;
    const char *part;

    if (strlen(word) >= PATH_MAX)
        return refuse(trace, "a path is too long", "");
    while ((part = strsep(&word, "/"))) {
        if (strcmp(part, "..") == 0)
            return refuse(trace, "a path may not contain ", "..");
        if (*part && strcmp(part, ".") != 0)
            end = stpcpy(end == path ? end : stpcpy(end, "/"), part);
    }
    if (end == path)
        stpcpy(path, ".");
    return 0;
}

static int parse_argument(const struct trace *trace, char kind, char *word,
                          struct trace_event *event, uint64_t **number)
{
    const uint64_t max = kind == 'o' ? TRACE_MAX_OFFSET : kind == 'l' ? TRACE_MAX_LENGTH : 07777;

    if (kind != 'p' && kind != 't')
        return parse_number(word, max, (*number)++)
                   ? 0
                   : refuse(trace, "not a number, or too large: ", word);
    if (!unescape(word) || strlen(word) >= PATH_MAX)
        return refuse(trace, "a path is too long, or has a bad %XX", "");
    if (kind == 'p')
        return parse_path(trace, word, event->other);
    stpcpy(event->other, word);
    return 0;
}

/* MICROSECONDS PID ACTION PATH ARGUMENT... Returns 1 or -EINVAL. */
static int parse_own(struct trace *trace, char *line, struct trace_event *event)
{
    char *words[MAX_WORDS], *rest;
    uint64_t *number = event->numbers, pid;
    const char *kinds;
    size_t count = 0;
    int err;

    for (char *word = strtok_r(line, BLANKS, &rest); word && count < MAX_WORDS;
         word = strtok_r(NULL, BLANKS, &rest))
        words[count++] = word;
    if (count < 4 || !parse_number(words[0], MAX_US, &event->at_us) ||
        !parse_number(words[1], UINT32_MAX, &pid))
        return refuse(trace, "expected microseconds, a pid, an operation and a path", "");
    for (event->action = 0; event->action < TRACE_ACTIONS; event->action++)
        if (strcmp(words[2], actions[event->action].name) == 0)
            break;
    if (event->action == TRACE_ACTIONS)
        return refuse(trace, "unknown operation ", words[2]);
    kinds = actions[event->action].arguments;
    if (count != 4 + strlen(kinds))
        return refuse(trace, "the wrong number of arguments for ", words[2]);
    err = unescape(words[3]) ? parse_path(trace, words[3], event->path)
                             : refuse(trace, "a path has a bad %XX", "");
    for (size_t i = 4; !err && i < count; i++)
        err = parse_argument(trace, kinds[i - 4], words[i], event, &number);
    return err ? err : 1;
}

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
static int parse_iolog(struct trace *trace, char *line, struct trace_event *event)
{
    static const struct {
        const char *name;
        enum trace_action action;
        bool has_range;
    } verbs[] = {{"open", TRACE_OPEN, false},         {"close", TRACE_CLOSE, false},
                 {"add", TRACE_ACTIONS, false},       {"read", TRACE_READ, true},
                 {"write", TRACE_WRITE, true},        {"sync", TRACE_FSYNC, true},
                 {"datasync", TRACE_FDATASYNC, true}, {"trim", TRACE_FALLOCATE, true},
                 {"wait", TRACE_ACTIONS, true}};
    const char *verb;
    bool has_range;

    if (trace->iolog_version == 3 &&
        (!parse_number(strsep(&line, BLANKS), MAX_US, &trace->at_us) || !line))
        return refuse(trace, "expected microseconds, a file and an action", "");
    line += strspn(line, BLANKS);
    verb = cut_last_word(line);
    has_range = isdigit((unsigned char)*verb);
    if (has_range && (!parse_number(verb, TRACE_MAX_LENGTH, &event->numbers[1]) ||
                      !parse_number(cut_last_word(line), TRACE_MAX_OFFSET, &event->numbers[0])))
        return refuse(trace, "expected an offset and a length of up to 1 GiB", "");
    verb = has_range ? cut_last_word(line) : verb;

    for (size_t i = 0; i < sizeof(verbs) / sizeof(verbs[0]); i++) {
        if (strcmp(verb, verbs[i].name) != 0 || has_range != verbs[i].has_range)
            continue;
        if (strcmp(verb, "wait") == 0 && trace->at_us < MAX_US)
            trace->at_us += event->numbers[0];
        event->action = verbs[i].action;
        event->at_us = trace->at_us;
        event->numbers[2] = FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE;
        return parse_path(trace, line, event->path) ? -EINVAL : event->action != TRACE_ACTIONS;
    }
    return refuse(trace, "unknown action, or the wrong arguments for it: ", verb);
}

int trace_next(struct trace *trace, struct trace_event *event)
{
    const char dropped[] = "# dropped ";
    uint64_t count;
    char *line;
    int result;

    while ((result = read_line(trace, &line)) > 0) {
        if (trace->iolog_version)
            result = parse_iolog(trace, line, event);
        else
            result = *line == '#' ? 0 : parse_own(trace, line, event);
        if (result)
            break;
        if (strncmp(line, dropped, strlen(dropped)) == 0 &&
            parse_number(line + strlen(dropped), MAX_US, &count))
            trace->dropped += count;
    }
    return result;
}

int trace_each_event(const struct complaint *complaint, event_visitor *visit, void *context,
                     uint64_t *dropped)
{
    struct trace_event event;
    struct trace trace;
    struct stat attr;
    FILE *in;
    int result;

    if (stat(complaint->file, &attr) == 0 && !S_ISREG(attr.st_mode))
        return complain(complaint, "not a regular file, which a trace has to be to be read twice");
    in = fopen(complaint->file, "re");
    if (!in)
        return complain(complaint, "%s", strerror(errno));
    result = trace_begin(&trace, in, complaint);
    while (result == 0 && (result = trace_next(&trace, &event)) > 0)
        result = visit(context, &trace, &event);
    *dropped += trace.dropped;
    fclose(in);
    return result;
}
