#include "workloads/trace/trace.h"

#include "base/text.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#define MAX_LINE_BYTES 32768
#define MAX_LENGTH     (UINT64_C(1) << 30)
#define MAX_OFFSET     (UINT64_C(1) << 50)
#define MAX_WORDS      8
#define BLANKS         " \t"
#define MAX_US         (UINT64_C(1) << 52)

struct trace {
    FILE *in;
    unsigned iolog_version;   /* 0 for a measfs trace */
    struct trace_event event; /* its line and its time carry over to the next */
    char text[MAX_LINE_BYTES + 1];
};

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

/* Yields the next line that is not blank, trimmed. Returns 1, 0 at the end, or -EINVAL. */
static int read_line(struct trace *trace, char **line, struct error *error)
{
    for (int byte = 0; byte != EOF;) {
        struct text text;
        size_t length = 0;

        trace->event.line++;
        while ((byte = getc_unlocked(trace->in)) != EOF && byte != '\n' && byte != '\r') {
            if (length == MAX_LINE_BYTES)
                return fail(error, -EINVAL, "longer than 32 KiB");
            trace->text[length++] = (char)byte;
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

static int read_heading(struct trace *trace, struct error *error)
{
    char *line = NULL;
    const int result = read_line(trace, &line, error);

    if (result < 0)
        return result;
    if (result == 0) {
        trace->event.line = 1;
        return fail(error, -EINVAL, "the file is empty");
    }
    if (strcmp(line, "fio version 2 iolog") == 0 || strcmp(line, "fio version 3 iolog") == 0)
        trace->iolog_version = strchr(line, '2') ? 2 : 3;
    else if (strcmp(line, "measfs trace 1") != 0)
        return fail(error, -EINVAL,
                    "expected 'measfs trace 1' or 'fio version 2 iolog' (or 3), not %.80s", line);
    return 0;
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

static int parse_path(char *word, char path[PATH_MAX], struct error *error)
{
    char *end = path;
    const char *part;

    if (strlen(word) >= PATH_MAX)
        return fail(error, -EINVAL, "a path is too long");
    while ((part = strsep(&word, "/"))) {
        if (strcmp(part, "..") == 0)
            return fail(error, -EINVAL, "a path may not contain ..");
        if (*part && strcmp(part, ".") != 0)
            end = stpcpy(end == path ? end : stpcpy(end, "/"), part);
    }
    if (end == path)
        stpcpy(path, ".");
    return 0;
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
        return parse_path(word, event->other, error);
    stpcpy(event->other, word);
    return 0;
}

/* MICROSECONDS PID ACTION PATH ARGUMENT... Returns 1 or -EINVAL. */
static int parse_own(char *line, struct trace_event *event, struct error *error)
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
        if (strcmp(words[2], actions[event->action].name) == 0)
            break;
    if (event->action == TRACE_ACTIONS)
        return fail(error, -EINVAL, "unknown operation %.80s", words[2]);
    kinds = actions[event->action].arguments;
    if (count != 4 + strlen(kinds))
        return fail(error, -EINVAL, "the wrong number of arguments for %.80s", words[2]);
    err = unescape(words[3]) ? parse_path(words[3], event->path, error)
                             : fail(error, -EINVAL, "a path has a bad %%XX");
    for (size_t i = 4; !err && i < count; i++)
        err = parse_argument(kinds[i - 4], words[i], event, &number, error);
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
static int parse_iolog(char *line, unsigned version, struct trace_event *event, struct error *error)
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

    if (version == 3 && (!text_to_number(strsep(&line, BLANKS), 0, MAX_US, &event->at_us) || !line))
        return fail(error, -EINVAL, "expected microseconds, a file and an action");
    line += strspn(line, BLANKS);
    verb = cut_last_word(line);
    has_range = isdigit((unsigned char)*verb);
    if (has_range && (!text_to_number(verb, 0, MAX_LENGTH, &event->numbers[1]) ||
                      !text_to_number(cut_last_word(line), 0, MAX_OFFSET, &event->numbers[0])))
        return fail(error, -EINVAL, "expected an offset and a length of up to 1 GiB");
    verb = has_range ? cut_last_word(line) : verb;

    for (size_t i = 0; i < COUNT_OF(verbs); i++) {
        if (strcmp(verb, verbs[i].name) != 0 || has_range != verbs[i].has_range)
            continue;
        if (strcmp(verb, "wait") == 0 && event->at_us < MAX_US)
            event->at_us += event->numbers[0];
        event->action = verbs[i].action;
        event->numbers[2] = FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE;
        return parse_path(line, event->path, error) ? -EINVAL : event->action != TRACE_ACTIONS;
    }
    return fail(error, -EINVAL, "unknown action, or the wrong arguments for it: %.80s", verb);
}

/* Reads up to the next event. Returns 1, 0 at the end, or -EINVAL. */
static int next_event(struct trace *trace, uint64_t *dropped, struct error *error)
{
    const char notice[] = "# dropped ";
    uint64_t count;
    char *line;
    int result;

    while ((result = read_line(trace, &line, error)) > 0) {
        if (trace->iolog_version)
            result = parse_iolog(line, trace->iolog_version, &trace->event, error);
        else
            result = *line == '#' ? 0 : parse_own(line, &trace->event, error);
        if (result)
            break;
        if (strncmp(line, notice, strlen(notice)) == 0 &&
            text_to_number(line + strlen(notice), 0, MAX_US, &count))
            *dropped += count;
    }
    return result;
}

int trace_read(struct trace_reader *reader, FILE *in, struct error *error)
{
    struct trace trace = {.in = in};
    int result = read_heading(&trace, error);

    while (result == 0 && (result = next_event(&trace, &reader->dropped, error)) > 0) {
        result = reader->visit(reader->context, &trace.event, error);
        if (result)
            return result;
    }
    return fail_in(error, result, "line %ju", (uintmax_t)trace.event.line);
}

int trace_read_file(struct trace_reader *reader, const char *path, struct error *error)
{
    struct stat attr;
    FILE *in;
    int err;

    if (stat(path, &attr) == 0 && !S_ISREG(attr.st_mode))
        return fail(error, -EINVAL,
                    "%s: not a regular file, which a trace has to be to be read twice", path);
    in = fopen(path, "re");
    if (!in)
        return fail_errno(error, -errno, "%s", path);
    err = trace_read(reader, in, error);
    fclose(in);
    return fail_in(error, err, "%s", path);
}
