#include "cli/common/ranked.h"

#include "base/files.h"
#include "base/text.h"
#include "cli/common/output.h"
#include "fs/interface.h"
#include "prof/report/report.h"

#include <errno.h>
#include <math.h>
#include <pwd.h>
#include <string.h>
#include <unistd.h>

int ranked_begin(struct ranked_watch *ranked, const struct arguments *arguments)
{
    static const char *const subjects[] = {"file", "dir", "process", "user"};
    const char *by = arguments->flags[FLAG_BY];

    *ranked = (struct ranked_watch){.window_fd = -1};
    for (size_t i = 0; by && i < COUNT_OF(subjects); i++)
        ranked->by = strcmp(by, subjects[i]) == 0 ? by : ranked->by;
    return !by || ranked->by
               ? STATUS_OK
               : wrong_call(arguments->command, "--by is file, dir, process or user, not '%s'", by);
}

void ranked_end(struct ranked_watch *ranked)
{
    ranked->window_fd = close_after(ranked->window_fd, -1);
    json_decref(ranked->ranking);
    ranked->ranking = NULL;
}

/* Returns a descriptor or a negative errno. */
static int open_control(const struct watch *watch, const char *file, struct error *error)
{
    const int fd = open(watch_path(watch, file).text, O_RDONLY | O_CLOEXEC);

    if (fd >= 0)
        return fd;
    if (errno == EACCES)
        return fail(error, -EACCES,
                    "--by shows paths and processes, so it is for the owner of %s and root",
                    watch->root);
    if (errno == EBUSY)
        return fail(error, -EBUSY, "too many commands are watching %s with --by", watch->root);
    return fail_errno(error, -errno, "%s", watch_path(watch, file).text);
}

/* The daemon gives numbers, since looking a user up could lead it back into its own mount. */
static void name_users(const json_t *entries)
{
    for (size_t i = 0; i < json_array_size(entries); i++) {
        json_t *entry = json_array_get(entries, i);
        const char *number = string_at(entry, "name");
        const struct passwd *user;
        uint64_t uid;

        if (!number || !text_to_number(number, 0, UINT32_MAX, &uid))
            continue;
        json_object_set_new(entry, "uid", json_integer((json_int_t)uid));
        user = getpwuid((uid_t)uid);
        if (user)
            json_object_set_new(entry, "name", json_printable(user->pw_name));
    }
}

/* Closes `fd`. NULL on failure, with `was_wiped` set if the mount was locked meanwhile. */
static json_t *load_rankings(int fd, bool *was_wiped)
{
    FILE *in = fd < 0 ? NULL : fdopen(fd, "r");
    json_t *root = in ? json_loadf(in, 0, NULL) : NULL;

    /* jansson does not keep the errno of a failed read. */
    *was_wiped = !root && pread(fd, &(char){0}, 1, 0) < 0 && errno == ENOKEY;
    if (in)
        fclose(in);
    else
        close_after(fd, 0);
    return root;
}

/* Closes `fd`, which may be a negative errno that is already explained. */
static int read_ranking(struct ranked_watch *ranked, const struct watch *watch, int fd,
                        struct error *error)
{
    bool was_wiped;
    json_t *root = load_rankings(fd, &was_wiped);

    /* Locking has also emptied the totals, so they now hold just what a window would. */
    while (was_wiped) {
        fd = open_control(watch, "by.json", error);
        root = load_rankings(fd, &was_wiped);
    }
    json_decref(ranked->ranking);
    ranked->ranking = json_incref(json_object_get(root, ranked->by));
    json_decref(root);
    if (!ranked->ranking)
        return fd < 0 ? fd : fail(error, -EIO, "cannot read the ranking of %s", watch->root);
    if (strcmp(ranked->by, "user") == 0)
        name_users(json_object_get(ranked->ranking, "entries"));
    return 0;
}

int ranked_take_total(struct ranked_watch *ranked, const struct watch *watch, struct error *error)
{
    ranked_end(ranked);
    return ranked->by ? read_ranking(ranked, watch, open_control(watch, "by.json", error), error)
                      : 0;
}

/* The next window opens before the last one is read, so that no request falls between the two. */
int ranked_advance(struct ranked_watch *ranked, const struct watch *watch, struct error *error)
{
    const int next_fd = ranked->by ? open_control(watch, CONTROL_WINDOW_NAME, error) : 0;
    int err;

    if (!ranked->by || next_fd < 0)
        return next_fd;
    err = ranked->window_fd < 0 ? ranked_take_total(ranked, watch, error)
                                : read_ranking(ranked, watch, ranked->window_fd, error);
    ranked->window_fd = next_fd;
    return err;
}

int ranked_write_json(const struct ranked_watch *ranked, const struct watch *watch, FILE *out)
{
    const json_t *ranking = ranked->ranking;
    json_t *more =
        ranking ? json_pack("{sO ss sO sO}", "by", json_object_get(ranking, "entries"),
                            "by_subject", ranked->by, "by_all", json_object_get(ranking, "all"),
                            "by_error_ns", json_object_get(ranking, "error_ns"))
                : NULL;
    const int err = ranking && !more ? -ENOMEM : prof_write_json(watch->window, more, out);

    json_decref(more);
    return err;
}

static double percent_of(uint64_t part, uint64_t whole)
{
    return 100 * (double)part / fmax((double)whole, 1);
}

static uint64_t all_ns(const struct ranked_watch *ranked)
{
    return count_at(json_object_get(ranked->ranking, "all"), "total_ns");
}

struct ranked_line ranked_head(const struct ranked_watch *ranked, bool has_layers)
{
    struct ranked_line line;

    snprintf(line.text, sizeof(line.text), "%6s %8s %9s %9s%s  %s", "share", "time", "requests",
             "bytes", has_layers ? "  fuse crypto backing daemon format" : "", ranked->by);
    return line;
}

struct ranked_line ranked_row(const struct ranked_watch *ranked, size_t index, bool has_layers)
{
    const json_t *entry = json_array_get(json_object_get(ranked->ranking, "entries"), index);
    const json_t *layer_ns = json_object_get(entry, "layer_ns");
    const uint64_t ns = count_at(entry, "total_ns"), bytes = count_at(entry, "bytes");
    struct ranked_line line = {""};
    char layers[64] = "";

    if (has_layers)
        snprintf(layers, sizeof(layers), " %4.0f%% %5.0f%% %6.0f%% %5.0f%% %5.0f%%",
                 percent_of(count_at(layer_ns, "fuse"), ns),
                 percent_of(count_at(layer_ns, "crypto"), ns),
                 percent_of(count_at(layer_ns, "backing"), ns),
                 percent_of(count_at(layer_ns, "daemon"), ns),
                 percent_of(count_at(entry, "extra_ns"), ns));
    if (string_at(entry, "name"))
        snprintf(line.text, sizeof(line.text), "%5.1f%% %8s %9s %9s%s  %s",
                 percent_of(ns, all_ns(ranked)), format_ns(ns).text,
                 format_count(count_at(entry, "count")).text,
                 bytes ? format_bytes(bytes).text : "-", layers, string_at(entry, "name"));
    return line;
}

struct ranked_line ranked_error(const struct ranked_watch *ranked)
{
    const uint64_t error_ns = count_at(ranked->ranking, "error_ns");
    struct ranked_line line = {"No name was left uncounted."};

    if (error_ns)
        snprintf(line.text, sizeof(line.text),
                 "Not all names fit in the table, so a share may be up to %.2f points too low.",
                 ceil(100 * percent_of(error_ns, all_ns(ranked))) / 100);
    return line;
}

void ranked_print(const struct ranked_watch *ranked, size_t most_rows, FILE *out)
{
    const size_t count = json_array_size(json_object_get(ranked->ranking, "entries"));

    if (!ranked->ranking)
        return;
    fprintf(out, "\n%s\n", ranked_head(ranked, true).text);
    for (size_t i = 0; i < count && i < most_rows; i++)
        fprintf(out, "%s\n", ranked_row(ranked, i, true).text);
    print_wrapped(
        out, "", 0,
        "The share is of all requests' time. The layers' columns split each line's own time, and "
        "\"format\" is the part of it that went to encryption's extra I/O. %s%s",
        ranked_error(ranked).text, count > most_rows ? " --json lists more." : "");
}
