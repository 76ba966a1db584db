#include "fs/mount/options.h"

#include "base/text.h"
#include "fs/util/scratch.h"

#include <errno.h>
#include <fuse_opt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define DEFAULT_THREADS 16
#define DEFAULT_POLL_US 100

/* A result of the steps below: the option is not one of theirs. */
#define NOT_MINE 1

struct option {
    const char *name;
    const char *value; /* NULL without "=" */
};

/* Lists of words end with NULL. Those for an enum are in its order. */
static const char *const cache_names[] = {"auto", "none", "writeback", NULL};
static const char *const io_names[] = {"auto", "sync", "uring", NULL};
static const char *const cipher_names[] = {"aes-256-gcm", "aes-256-xts", NULL};
static const char *const profile_names[] = {"on", "off", NULL};
static const char *const clock_names[] = {"auto", "monotonic", NULL};
static const char *const transport_names[] = {"auto", "kernel", "calibrated", NULL};

static const char *const fuse_flags[] = {
    "allow_other", "allow_root", "auto_unmount", "debug", "ro",      "rw",
    "suid",        "nosuid",     "dev",          "nodev", "exec",    "noexec",
    "async",       "sync",       "dirsync",      "atime", "noatime", NULL};
static const char *const fuse_settings[] = {"fsname",     "context",     "fscontext",
                                            "defcontext", "rootcontext", NULL};

/* Meant for mount(8) or systemd, always in effect, or decided by the source's own mount. */
static const char *const ignored[] = {
    "defaults", "auto",       "noauto",      "nofail",        "_netdev",  "user",
    "nouser",   "users",      "owner",       "group",         "comment",  "default_permissions",
    "relatime", "norelatime", "strictatime", "nostrictatime", "diratime", "nodiratime",
    "lazytime", "nolazytime", "iversion",    "noiversion",    "nomand",   "silent",
    "loud",     "nonempty",   "acl",         "user_xattr",    NULL};

const char *cache_mode_name(enum cache_mode mode)
{
    return cache_names[mode];
}

static int index_of(const char *word, const char *const *words)
{
    for (int i = 0; word && words[i]; i++)
        if (strcmp(word, words[i]) == 0)
            return i;
    return -1;
}

static bool is_named(struct option option, const char *name)
{
    return strcmp(option.name, name) == 0;
}

/* Sets `*choice` to the index of the option's value among `words`. */
static int choose(struct option option, const char *const *words, int *choice, struct error *error)
{
    char allowed[128] = "";

    *choice = index_of(option.value, words);
    if (*choice >= 0)
        return 0;
    for (size_t i = 0, used = 0; words[i]; i++, used = strlen(allowed))
        snprintf(allowed + used, sizeof(allowed) - used, "%s%s", i ? ", " : "", words[i]);
    return fail(error, -EINVAL, "bad option %s=%s: choose from %s", option.name,
                option.value ? option.value : "", allowed);
}

static int apply_choice(struct options *options, struct option option, struct error *error)
{
    int choice, err = NOT_MINE;

    if (is_named(option, "cache") && !(err = choose(option, cache_names, &choice, error)))
        options->cache = (enum cache_mode)choice;
    if (is_named(option, "io") && !(err = choose(option, io_names, &choice, error)))
        options->io = (enum io_engine)choice;
    if (is_named(option, "cipher") && !(err = choose(option, cipher_names, &choice, error)))
        options->cipher = choice == 0 ? FORMAT_GCM : FORMAT_XTS;
    if (is_named(option, "profile") && !(err = choose(option, profile_names, &choice, error)))
        options->profile = choice == 0;
    if (is_named(option, "clock") && !(err = choose(option, clock_names, &choice, error)))
        options->allow_tsc = choice == 0;
    if (is_named(option, "transport") && !(err = choose(option, transport_names, &choice, error)))
        options->transport = (enum transport_mode)choice;
    return err;
}

static int set_number(struct option option, unsigned min, unsigned max, unsigned *field,
                      struct error *error)
{
    uint64_t number;

    if (!option.value || !text_to_number(option.value, min, max, &number))
        return fail(error, -EINVAL, "bad option %s=%s: give a whole number from %u to %u",
                    option.name, option.value ? option.value : "", min, max);
    *field = (unsigned)number;
    return 0;
}

static int apply_number(struct options *options, struct option option, struct error *error)
{
    if (is_named(option, "threads"))
        return set_number(option, 1, MAX_THREADS, &options->threads, error);
    if (is_named(option, "poll"))
        return set_number(option, 0, MAX_POLL_US, &options->poll_us, error);
    if (is_named(option, "max_read"))
        return set_number(option, BLOCK_BYTES, MAX_IO_BYTES, &options->max_read, error);
    return NOT_MINE;
}

static int apply_flag(struct options *options, struct option option, struct error *error)
{
    if (is_named(option, "encrypt"))
        options->encrypt = true;
    else if (is_named(option, "backing_direct"))
        options->store.direct = true;
    else if (is_named(option, "stats_public"))
        options->stats_public = true;
    else if (is_named(option, "passthrough"))
        options->passthrough = true;
    else
        return NOT_MINE;
    return option.value ? fail(error, -EINVAL, "option %s takes no value", option.name) : 0;
}

static int apply_text(struct options *options, struct option option, struct error *error)
{
    if (is_named(option, "keyfile"))
        options->store.credential.keyfile = option.value;
    else if (is_named(option, "passfile"))
        options->store.credential.passfile = option.value;
    else if (is_named(option, "passcmd"))
        options->store.credential.passcmd = option.value;
    else if (is_named(option, "device"))
        options->device = option.value;
    else if (is_named(option, "control"))
        options->store.control_name = option.value;
    else
        return NOT_MINE;
    if (!option.value || !option.value[0])
        return fail(error, -EINVAL, "option %s needs a value", option.name);
    if (!is_valid_control_name(options->store.control_name))
        return fail(error, -EINVAL, "bad option control=%s: give a file name of up to 64 bytes",
                    option.value);
    return 0;
}

static int pass_to_fuse(struct options *options, struct option option, struct error *error)
{
    /* An SELinux context with a comma has to reach the kernel in quotes. */
    const bool is_quoted = option.value && strchr(option.value, ',') && !is_named(option, "fsname");
    const char *quote = is_quoted ? "\"" : "";
    char *text;
    int failed;

    if (index_of(option.name, option.value ? fuse_settings : fuse_flags) < 0)
        return NOT_MINE;
    if (is_named(option, "ro") || is_named(option, "rw"))
        options->store.read_only = is_named(option, "ro");
    if (is_named(option, "atime") || is_named(option, "noatime"))
        options->store.noatime = is_named(option, "noatime");

    if (asprintf(&text, "%s%s%s%s%s", option.name, option.value ? "=" : "", quote,
                 option.value ? option.value : "", quote) < 0)
        return fail(error, -ENOMEM, "out of memory");
    failed = fuse_opt_add_opt_escaped(&options->for_fuse, text);
    free(text);
    return failed ? fail(error, -ENOMEM, "out of memory") : 0;
}

static int apply(struct options *options, struct option option, bool sloppy, struct error *error)
{
    static int (*const steps[])(struct options *, struct option, struct error *) = {
        apply_flag, apply_choice, apply_number, apply_text, pass_to_fuse};

    for (size_t i = 0; i < COUNT_OF(steps); i++) {
        int result = steps[i](options, option, error);

        if (result != NOT_MINE)
            return result;
    }
    if (is_named(option, "remount"))
        return fail(error, -EINVAL, "remount is not supported: unmount, then mount again");
    if (sloppy || index_of(option.name, ignored) >= 0 || strncasecmp(option.name, "x-", 2) == 0)
        return 0;
    return fail(error, -EINVAL, "unknown option '%s'; --help lists the options", option.name);
}

/*
 * Cuts the next option from `*rest`, in place. Quotes count only around a whole value, so those
 * inside a passcmd reach the shell. Returns false if one is left open.
 */
static bool cut_option(char **rest, struct option *option)
{
    char *from = *rest, *to = *rest;
    bool quoted = false;

    *option = (struct option){.name = from};
    while (*from && (quoted || *from != ',')) {
        if (*from == '=' && !option->value) {
            *to++ = '\0';
            option->value = to;
            quoted = from[1] == '"';
            from += quoted ? 2 : 1;
        } else if (*from == '"' && quoted) {
            quoted = false;
            from++;
        } else {
            if (*from == '\\' && from[1] && strchr(",\\\"", from[1]))
                from++;
            *to++ = *from++;
        }
    }
    *rest = *from ? from + 1 : from;
    *to = '\0';
    return !quoted;
}

static int check_passthrough(const struct options *options, struct error *error)
{
    if (options->passthrough &&
        (options->cache != CACHE_AUTO || options->store.direct || options->device))
        return fail(error, -EINVAL,
                    "passthrough takes plain files past the daemon, so it does not go with "
                    "cache=none, cache=writeback, backing_direct or device=");
    return 0;
}

int options_parse(struct options *options, const char *list, bool sloppy, struct error *error)
{
    int err = 0;

    *options = (struct options){
        .store.control_name = DEFAULT_CONTROL_NAME,
        .cipher = FORMAT_GCM,
        .profile = true,
        .allow_tsc = true,
        .threads = DEFAULT_THREADS,
        .poll_us = DEFAULT_POLL_US,
    };
    if (strlen(list) > MAX_OPTIONS_BYTES)
        return fail(error, -E2BIG, "the options are longer than %d bytes", MAX_OPTIONS_BYTES);
    options->text = strdup(list);
    if (!options->text)
        return fail(error, -ENOMEM, "out of memory");

    for (char *rest = options->text; !err && *rest;) {
        struct option option;

        if (!cut_option(&rest, &option))
            return fail(error, -EINVAL, "option %s has an unclosed quote", option.name);
        if (option.name[0] || option.value)
            err = apply(options, option, sloppy, error);
    }
    return err ? err : check_passthrough(options, error);
}

void options_free(struct options *options)
{
    free(options->for_fuse);
    free(options->text);
}
