#include "fs/client/watch.h"

#include "fs/client/mounted.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Cuts an absolute path back to the top of its filesystem. */
static void climb_to_root(char *path, dev_t device)
{
    struct stat attr;

    while (path[1]) {
        char *slash = strrchr(path, '/');
        char *end = slash == path ? slash + 1 : slash;
        const char cut = *end;

        *end = '\0';
        if (stat(path, &attr) != 0 || attr.st_dev != device) {
            *end = cut;
            return;
        }
    }
}

struct control_path watch_path(const struct watch *watch, const char *file)
{
    struct control_path path;

    snprintf(path.text, sizeof(path.text), "%s/%s/%s", watch->root, watch->control_name, file);
    return path;
}

int watch_begin(struct watch *watch, const char *path, const char *control_name,
                struct error *error)
{
    struct stat attr;
    int err;

    *watch = (struct watch){.control_name = control_name};
    if (!realpath(path, watch->root) || stat(watch->root, &attr) != 0)
        return fail_errno(error, -errno, "%s", path);
    climb_to_root(watch->root, attr.st_dev);
    err = mounted_check(watch->root);
    if (err == -EMEDIUMTYPE)
        return fail(error, err, "%s is not in a measfs mount", path);
    if (!err && access(watch_path(watch, "stats.json").text, R_OK) != 0)
        err = -errno;
    if (err == -ENOENT)
        return fail(error, err,
                    "%s has no %s; if it was mounted with control=NAME, give --control NAME",
                    watch->root, control_name);
    if (err == -EACCES)
        return fail(error, err,
                    "the statistics of %s are for its owner and root, unless it is mounted with "
                    "allow_other,stats_public",
                    watch->root);
    return err ? fail_errno(error, err, "%s", path) : 0;
}

int watch_advance(struct watch *watch, struct error *error)
{
    struct saved_snapshot *next;

    if (!watch->window && !(watch->window = malloc(sizeof(*watch->window))))
        return fail(error, -ENOMEM, "out of memory");
    if (saved_snapshot_load(&next, watch_path(watch, "stats.json").text, error) != 0)
        return mounted_check(watch->root) == 0
                   ? -EIO
                   : fail(error, -ENOTCONN, "the mount on %s is gone", watch->root);
    *watch->window = next->snapshot;
    watch->was_reset =
        watch->latest && !prof_snapshot_subtract(watch->window, &watch->latest->snapshot);
    saved_snapshot_free(watch->latest);
    watch->latest = next;
    return 0;
}

void watch_end(struct watch *watch)
{
    saved_snapshot_free(watch->latest);
    free(watch->window);
}

int find_snapshot(const char *operand, const char *control_name, struct control_path *path,
                  struct error *error)
{
    struct watch watch;
    struct stat attr;
    int err;

    snprintf(path->text, sizeof(path->text), "%s", operand);
    if (stat(operand, &attr) != 0 || !S_ISDIR(attr.st_mode))
        return 0;
    err = watch_begin(&watch, operand, control_name, error);
    if (!err)
        *path = watch_path(&watch, "stats.json");
    return err;
}

struct rates rates_of(const struct prof_snapshot *window)
{
    struct rates rates = {0};

    for (unsigned op = 0; window->elapsed_s > 0 && op < PROF_OPS; op++) {
        const enum prof_flow flow = prof_flow_of(op);
        const double bytes = (double)window->ops[op].bytes / window->elapsed_s;

        rates.requests[flow] +=
            (double)window->ops[op].layers[PROF_TOTAL].count / window->elapsed_s;
        /* The only other operation with bytes is a copy, which does both. */
        rates.read_bytes += flow == FLOW_WRITE ? 0 : bytes;
        rates.written_bytes += flow == FLOW_READ ? 0 : bytes;
    }
    return rates;
}
