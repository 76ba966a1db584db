/* The lines that can be written to the control file. */
#include "base/log.h"
#include "base/text.h"
#include "fs/control/files.h"

#include <ctype.h>
#include <errno.h>
#include <string.h>

#define MAX_COMMAND_BYTES 8192

/* The sum of the lines of one write. */
struct orders {
    bool reset;
    bool sets_profile;
    bool profile;
    struct text device;
};

/* `line` is trimmed and not empty. */
static bool parse_line(struct text line, struct orders *orders)
{
    struct text verb = {line.bytes, 0}, argument;

    while (verb.size < line.size && !isspace((unsigned char)line.bytes[verb.size]))
        verb.size++;
    argument = text_trimmed((struct text){line.bytes + verb.size, line.size - verb.size});

    if (text_is_word(verb, "reset") && argument.size == 0) {
        orders->reset = true;
        return true;
    }
    if (text_is_word(verb, "device") && argument.size > 0) {
        orders->device = argument;
        return argument.size < PATH_MAX;
    }
    orders->sets_profile = true;
    return text_is_word(verb, "profile") && text_to_switch(argument, &orders->profile);
}

static int parse(struct text written, struct orders *orders, struct error *error)
{
    struct text rest, line;
    int err = text_from_bytes(&rest, written.bytes, written.size, error);

    while (!err && text_next_line(&rest, &line)) {
        line = text_trimmed(line);
        if (line.size && !parse_line(line, orders))
            return fail(
                error, -EINVAL,
                "bad control line '%.*s': write reset, profile on, profile off or device NAME",
                (int)line.size, line.bytes);
    }
    return fail_in(error, err, "bad control line");
}

/* The daemon has no working directory, and must not read from its own mount. */
static int switch_device(struct mount *mount, struct text device, struct error *error)
{
    char name[PATH_MAX];

    snprintf(name, sizeof(name), "%.*s", (int)device.size, device.bytes);
    if (mount->options.passthrough && strcasecmp(name, "none") != 0)
        return fail(error, -EINVAL, "under passthrough, plain files would bypass the device");
    if (strpbrk(name, "./") && (name[0] != '/' || path_is_within(name, mount->mountpoint)))
        return fail(error, -EINVAL, "%s: give an absolute path outside the mount", name);
    return profiler_set_device(&mount->observers.profiler, name, error);
}

/* A mount that began with profile=off has not measured itself yet. Only that can be slow. */
static void switch_profile(struct request *req, struct mount *mount, bool is_on)
{
    struct error ignored; /* only transport=kernel can fail, and that was tried at the start */

    if (is_on && !mount->observers.profiler.is_calibrated) {
        request_stall(req, true);
        profiler_calibrate(&mount->observers.profiler, &mount->options, mount->mountpoint,
                           &ignored);
        request_stall(req, false);
    }
    profiler_enable(&mount->observers.profiler, is_on);
}

int control_obey(struct request *req, struct mount *mount, const char *text, size_t size)
{
    struct orders orders = {0};
    struct error error;
    int err;

    if (size > MAX_COMMAND_BYTES)
        return -EINVAL;
    err = parse(text_trimmed((struct text){text, size}), &orders, &error);
    if (!err && orders.device.size)
        err = fail_in(&error, switch_device(mount, orders.device, &error), "bad control line");
    if (err) {
        log_line(LOG_WARNING, "%s", error.text);
        return err;
    }
    if (orders.sets_profile)
        switch_profile(req, mount, orders.profile);
    /* Numbers from two devices must not be mixed under the name of one. */
    if (orders.reset || orders.device.size)
        profiler_reset(&mount->observers.profiler);
    return 0;
}
