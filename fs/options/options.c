#include "fs/options/options.h"

#include "base/units.h"
#include "fs/format/content.h"
#include "fs/interface.h"

#include <errno.h>
#include <fuse_opt.h>
#include <stdlib.h>
#include <string.h>

#define DEFAULT_THREADS 16
#define DEFAULT_POLL_US 100

#define QUOTED(text)    #text
#define DEFAULT(number) " (default: " QUOTED(number) ")"
#define HELP_COLUMNS    22 /* for an option's name and values */

/* A result of a row's `set`: the option is not known in this form. */
#define UNKNOWN 1

/* An option as it was given, and where it is to go. */
struct option {
    const char *name;
    const char *value; /* NULL without "=" */
    const struct option_row *row;
    struct options *into;
};

/* The lists in a row have "|" between their words. */
struct option_row {
    const char *names;
    const char *values; /* the choices, in their enum's order, or else a word for --help */
    int (*set)(struct option option, struct error *error); /* NULL to ignore the option */
    size_t member;                                         /* its offset in struct options */
    const char *meaning;                                   /* NULL to share the next row's */
    unsigned min;
    unsigned max;
    bool is_unlisted; /* in --help; such rows come last */
};

static int index_in(const char *list, const char *word)
{
    for (int index = 0; word && *list; index++) {
        const size_t length = strcspn(list, "|");

        if (strlen(word) == length && strncmp(list, word, length) == 0)
            return index;
        list += length + (list[length] != '\0');
    }
    return -1;
}

/* One of the table's short lists, as people write lists. */
struct prose {
    char text[128];
};

static struct prose with_commas(const char *list)
{
    struct prose prose = {""};

    for (char *end = prose.text; *list; list++)
        end = *list == '|' ? stpcpy(end, ", ") : mempcpy(end, list, 1);
    return prose;
}

static void *member_of(struct option option)
{
    return (char *)option.into + option.row->member;
}

static int set_flag(struct option option, struct error *error)
{
    *(bool *)member_of(option) = true;
    return option.value ? fail(error, -EINVAL, "option %s takes no value", option.name) : 0;
}

/* The row names the option that clears the flag first, and then the one that sets it. */
static int set_by_name(struct option option, struct error *error)
{
    *(bool *)member_of(option) = index_in(option.row->names, option.name) > 0;
    return option.value ? UNKNOWN : 0;
}

static int refuse_choice(struct option option, struct error *error)
{
    return fail(error, -EINVAL, "bad option %s=%s: choose from %s", option.name,
                option.value ? option.value : "", with_commas(option.row->values).text);
}

static int check_choice(struct option option, struct error *error)
{
    return index_in(option.row->values, option.value) >= 0 ? 0 : refuse_choice(option, error);
}

static int set_choice(struct option option, struct error *error)
{
    *(unsigned *)member_of(option) = (unsigned)index_in(option.row->values, option.value);
    return check_choice(option, error);
}

static int set_cipher(struct option option, struct error *error)
{
    option.into->cipher = option.value ? format_of_cipher(option.value) : NULL;
    return option.into->cipher ? 0 : refuse_choice(option, error);
}

static int set_number(struct option option, struct error *error)
{
    uint64_t number;

    if (!option.value || !text_to_number(option.value, option.row->min, option.row->max, &number))
        return fail(error, -EINVAL, "bad option %s=%s: give a whole number from %u to %u",
                    option.name, option.value ? option.value : "", option.row->min,
                    option.row->max);
    *(unsigned *)member_of(option) = (unsigned)number;
    return 0;
}

static int set_duration(struct option option, struct error *error)
{
    if (!option.value || !parse_duration(option.value, MAX_IDLE_S, member_of(option)))
        return fail(error, -EINVAL,
                    "bad option %s=%s: give up to 365 days, such as 90s, 15m or 1h30m", option.name,
                    option.value ? option.value : "");
    return 0;
}

static int set_text(struct option option, struct error *error)
{
    if (!option.value || !option.value[0])
        return fail(error, -EINVAL, "option %s needs a value", option.name);
    *(const char **)member_of(option) = option.value;
    if (!is_valid_control_name(option.into->store.control_name))
        return fail(error, -EINVAL, "bad option control=%s: give a file name of up to 64 bytes",
                    option.value);
    return 0;
}

static int pass_to_fuse(struct option option, struct error *error)
{
    /* An SELinux context with a comma has to reach the kernel in quotes. */
    const bool is_quoted =
        option.value && strchr(option.value, ',') && strcmp(option.name, "fsname") != 0;
    const char *quote = is_quoted ? "\"" : "";
    char *text;
    int failed;

    if (!option.value != !option.row->values)
        return UNKNOWN;
    if (index_in("ro|rw", option.name) >= 0)
        option.into->store.read_only = strcmp(option.name, "ro") == 0;
    if (index_in("sync|async", option.name) >= 0)
        option.into->sync = strcmp(option.name, "sync") == 0;
    option.into->dirsync |= strcmp(option.name, "dirsync") == 0;
    option.into->allow_root |= strcmp(option.name, "allow_root") == 0;

    if (asprintf(&text, "%s%s%s%s%s", option.name, option.value ? "=" : "", quote,
                 option.value ? option.value : "", quote) < 0)
        return fail(error, -ENOMEM, "out of memory");
    failed = fuse_opt_add_opt_escaped(&option.into->for_fuse, text);
    free(text);
    return failed ? fail(error, -ENOMEM, "out of memory") : 0;
}

#define MEMBER(name) .member = offsetof(struct options, name)

static const struct option_row rows[] = {
    {"encrypt", NULL, set_flag, MEMBER(encrypt),
     "encrypt new files unless their directory says otherwise"},
    {"cipher", "aes-256-gcm|aes-256-xts", set_cipher, MEMBER(cipher),
     "encrypt new files with this cipher; XTS does not detect damage"},
    {"crypto", "auto|libcrypto|ipsec-mb", set_choice, MEMBER(crypto),
     "run GCM with this library; auto takes the faster one"},
    {"keyfile", "PATH", set_text, MEMBER(store.credential.keyfile)},
    {"passfile", "PATH", set_text, MEMBER(store.credential.passfile)},
    {"passcmd", "COMMAND", set_text, MEMBER(store.credential.passcmd),
     "unlock with this secret, and not with the default key or a prompt"},
    {"idle", "DURATION", set_duration, MEMBER(idle_s),
     "lock after this long without use, such as 15m (default: never)"},
    {"cache", "auto|none|writeback", set_choice, MEMBER(cache),
     "let the kernel cache reads (auto), nothing, or reads and writes"},
    {"negative_timeout", "SECONDS", set_number, MEMBER(negative_timeout_s),
     "let the kernel remember a missing name for this long" DEFAULT(CACHE_SECONDS), 0,
     MAX_TIMEOUT_S},
    {"backing_direct", NULL, set_flag, MEMBER(store.direct),
     "read and write the source with O_DIRECT, past its page cache"},
    {"io", "auto|sync|uring", set_choice, MEMBER(io),
     "move large O_DIRECT transfers by io_uring, or by plain system calls"},
    {"profile", "on|off", set_choice, MEMBER(profile), "time every request, or none"},
    {"device", "hdd|sata-ssd|nvme|PATH.json", set_text, MEMBER(device),
     "delay all I/O as this modelled device would (default: none)"},
    {"transport", "auto|kernel|calibrated", set_choice, MEMBER(transport),
     "sample the time spent in FUSE in the kernel, or estimate it"},
    {"clock", "auto|monotonic", set_choice, MEMBER(clock),
     "auto reads the CPU's time stamp counter if that is reliable"},
    {"intake", "auto|device|uring", set_choice, MEMBER(intake),
     "take the kernel's requests from /dev/fuse, or over io_uring"},
    {"threads", "N", set_number, MEMBER(threads),
     "serve up to N requests at once" DEFAULT(DEFAULT_THREADS), 1, MAX_THREADS},
    {"poll", "MICROSECONDS", set_number, MEMBER(poll_us),
     "look for the next request this long before sleeping" DEFAULT(DEFAULT_POLL_US), 0,
     MAX_POLL_US},
    {"passthrough", NULL, set_flag, MEMBER(passthrough),
     "let the kernel serve plain files unmeasured; needs root and Linux 6.9"},
    {"control", "NAME", set_text, MEMBER(store.control_name),
     "use NAME in place of .measfs, in the mount and in the source"},
    {"stats_public", NULL, set_flag, MEMBER(stats_public), "let other users read the statistics"},
    {"max_read", "BYTES", set_number, MEMBER(max_read),
     "let the kernel send reads of up to this size (default: 1 MiB)", BLOCK_BYTES, MAX_IO_BYTES},
    {"ro|rw|allow_other", .set = pass_to_fuse},
    {"atime|noatime", NULL, set_by_name, MEMBER(store.noatime)},
    {"fsname", "NAME", .set = pass_to_fuse},
    {"nofail|x-*", .meaning = "these mean what they do for other FUSE mounts"},
    {"allow_root|auto_unmount|suid|nosuid|dev|nodev|exec|noexec|async|sync|dirsync",
     .set = pass_to_fuse, .is_unlisted = true},
    {"context|fscontext|defcontext|rootcontext", "LABEL", pass_to_fuse, .is_unlisted = true},
    {"symfollow|nosymfollow", NULL, set_by_name, MEMBER(nosymfollow), .is_unlisted = true},
    {"format", NEWEST_VERSION, check_choice, .is_unlisted = true},
    {"debug", NULL, set_flag, MEMBER(debug), .is_unlisted = true},
    {"remount", NULL, set_flag, MEMBER(is_remount), .is_unlisted = true},
    /* Meant for mount(8) or systemd, always in effect, or decided by the source's own mount. */
    {"defaults|auto|noauto|_netdev|user|nouser|users|owner|group|comment|default_permissions|"
     "relatime|norelatime|strictatime|nostrictatime|diratime|nodiratime|lazytime|nolazytime|"
     "iversion|noiversion|mand|nomand|user_id|group_id|blksize|silent|loud|nonempty|acl|user_xattr",
     .is_unlisted = true},
};

const char *cache_mode_name(enum cache_mode mode)
{
    return mode == CACHE_AUTO ? "auto" : mode == CACHE_NONE ? "none" : "writeback";
}

void options_print_help(FILE *out)
{
    int width = 0;

    for (const struct option_row *row = rows; !row->is_unlisted; row++) {
        width += fprintf(out, "%s%s%s%s", width ? ", " : "  ", with_commas(row->names).text,
                         row->values ? "=" : "", row->values ? row->values : "");
        if (!row->meaning)
            continue;
        if (width > HELP_COLUMNS)
            fputs(row[1].is_unlisted ? ", ...\n" : "\n", out);
        fprintf(out, "%*s  %s\n", width > HELP_COLUMNS ? HELP_COLUMNS : HELP_COLUMNS - width, "",
                row->meaning);
        width = 0;
    }
}

static int apply(struct option option, bool sloppy, struct error *error)
{
    int result = strncasecmp(option.name, "x-", 2) == 0 ? 0 : UNKNOWN;

    for (option.row = rows; option.row < rows + COUNT_OF(rows); option.row++)
        if (index_in(option.row->names, option.name) >= 0)
            result = option.row->set ? option.row->set(option, error) : 0;
    if (result == UNKNOWN && !sloppy)
        return fail(error, -EINVAL, "unknown option '%s'; --help lists the options", option.name);
    return result == UNKNOWN ? 0 : result;
}

/*
 * Cuts the next option from `*rest`, in place. Quotes count only around a whole value, so those
 * inside a passcmd reach the shell. Returns false if one is left open.
 */
static bool cut_option(char **rest, struct option *option)
{
    char *from = *rest, *to = *rest;
    bool quoted = false;

    option->name = from;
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
        .cipher = &gcm_format,
        .threads = DEFAULT_THREADS,
        .poll_us = DEFAULT_POLL_US,
        .negative_timeout_s = CACHE_SECONDS,
    };
    if (strlen(list) > MAX_OPTIONS_BYTES)
        return fail(error, -E2BIG, "the options are longer than %d bytes", MAX_OPTIONS_BYTES);
    options->text = strdup(list);
    if (!options->text)
        return fail(error, -ENOMEM, "out of memory");

    for (char *rest = options->text; !err && *rest;) {
        struct option option = {.into = options};

        if (!cut_option(&rest, &option))
            return fail(error, -EINVAL, "option %s has an unclosed quote", option.name);
        if (option.name[0] || option.value)
            err = apply(option, sloppy, error);
    }
    return err ? err : check_passthrough(options, error);
}

void options_free(struct options *options)
{
    free(options->for_fuse);
    free(options->text);
}
