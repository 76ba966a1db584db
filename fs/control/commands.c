/* The lines that can be written to the control file. */
#include "fs/control/files.h"
#include "fs/util/log.h"
#include "fs/util/text.h"
#include "prof/text/utf8.h"

#include <ctype.h>
#include <errno.h>
#include <string.h>

#define MAX_COMMAND_BYTES 8192

/* The sum of the lines of one write. */
struct orders {
    bool reset;
    bool sets_profile;
    bool profile;
    const char *device; /* not terminated */
    size_t device_size;
};

/* `line` is trimmed and not empty. */
static bool parse_line(const char *line, size_t size, struct orders *orders)
{
    size_t verb_size = 0, argument_size;
    const char *argument;

    while (verb_size < size && !isspace((unsigned char)line[verb_size]))
        verb_size++;
    argument = line + verb_size;
    argument_size = size - verb_size;
    text_trim(&argument, &argument_size);

    if (text_is_word(line, verb_size, "reset") && argument_size == 0) {
        orders->reset = true;
        return true;
    }
    if (text_is_word(line, verb_size, "device") && argument_size > 0) {
        orders->device = argument;
        orders->device_size = argument_size;
        return argument_size < PATH_MAX && !memchr(argument, 0, argument_size);
    }
    if (text_is_word(line, verb_size, "profile")) {
        orders->sets_profile = true;
        return text_to_switch(argument, argument_size, &orders->profile);
    }
    return false;
}

static int parse(const char *text, size_t size, struct orders *orders)
{
    const char *end = text + size;

    text += utf8_mark_length(text, size);
    while (text < end) {
        const char *newline = memchr(text, '\n', (size_t)(end - text));
        const char *line = text;
        size_t length = (size_t)((newline ? newline : end) - text);

        text = newline ? newline + 1 : end;
        text_trim(&line, &length);
        if (length && !parse_line(line, length, orders)) {
            log_line(LOG_WARNING,
                     "bad control line '%.*s': write reset, profile on, profile off or device NAME",
                     (int)length, line);
            return -EINVAL;
        }
    }
    return 0;
}

/* The daemon has no working directory, and must not read from its own mount. */
static int switch_device(struct mount *mount, const struct orders *orders)
{
    char name[PATH_MAX];
    struct error error;
    int err;

    snprintf(name, sizeof(name), "%.*s", (int)orders->device_size, orders->device);
    if (mount->options.passthrough && strcasecmp(name, "none") != 0)
        err = fail(&error, -EINVAL, "under passthrough, plain files would bypass the device");
    else if (strpbrk(name, "./") && (name[0] != '/' || path_is_within(name, mount->mountpoint)))
        err = fail(&error, -EINVAL, "%s: give an absolute path outside the mount", name);
    else
        err = profiler_set_device(name, &error);
    if (err)
        log_line(LOG_WARNING, "bad control line: %s", error.text);
    return err;
}

int control_obey(struct mount *mount, const char *text, size_t size)
{
    struct orders orders = {0};
    int err = size > MAX_COMMAND_BYTES ? -EINVAL : parse(text, size, &orders);

    if (!err && orders.device)
        err = switch_device(mount, &orders);
    if (err)
        return err;
    if (orders.sets_profile)
        prof_set_enabled(mount->profiler.recorder, orders.profile);
    /* Numbers from two devices must not be mixed under the name of one. */
    if (orders.reset || orders.device)
        profiler_reset(&mount->profiler);
    return 0;
}
