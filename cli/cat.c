/* measfs cat. */
#include "base/log.h"
#include "cli/common/output.h"
#include "fs/backing/tree.h"
#include "fs/client/foreign.h"
#include "fs/client/offline.h"
#include "fs/store/suspect.h"

#include <errno.h>
#include <string.h>
#include <sys/param.h>

struct rescue {
    const char *name;
    bool salvages;
    bool met_damage;
};

static int write_piece(void *context, const struct piece *piece)
{
    static const uint8_t zeros[16 * BLOCK_BYTES];
    struct rescue *rescue = context;

    if (piece->error) {
        log_line(LOG_ERR, "%s: bytes %ju-%ju: %s; %s", rescue->name, (uintmax_t)piece->offset,
                 (uintmax_t)(piece->offset + piece->length - 1), explain(piece->error),
                 rescue->salvages ? "wrote zeros" : "--salvage would write zeros and go on");
        rescue->met_damage = true;
        if (!rescue->salvages)
            return 1;
    }
    if (piece->data)
        fwrite(piece->data, 1, piece->length, stdout);
    for (uint64_t at = 0; !piece->data && at < piece->length && !ferror(stdout);
         at += sizeof(zeros))
        fwrite(zeros, 1, MIN(piece->length - at, sizeof(zeros)), stdout);
    return ferror(stdout) ? 1 : 0;
}

static int find_file(struct request *req, const struct source *source, const char *name,
                     struct error *error)
{
    const int fd = offline_find(req, source, name, true, error);
    struct backing_stat attr;

    if (fd < 0)
        return fd;
    if (backing_stat(req, fd, "", &attr) == 0 && S_ISREG(attr.st.st_mode))
        return fd;
    backing_close(req, fd);
    return fail(error, -EINVAL, "%s is not a regular file", name);
}

/* In the source such a file is plain. Anywhere else, printing it would pass for decrypting it. */
static bool is_outsider(struct request *req, const struct source *source, int fd)
{
    char path[PATH_MAX];
    struct head head;

    backing_path(req, fd, path);
    return !path_is_within(path, source->path) && head_look(req, &head, source, fd) == 0 &&
           head_format(&head)->is_bare;
}

static void warn(const char *line)
{
    log_line(LOG_WARNING, "%s", line);
}

static int copy_out(struct request *req, struct store *store, struct rescue *rescue,
                    struct error *error)
{
    int fd = find_file(req, &store->source, rescue->name, error);
    struct foreign_files foreign = {0};
    struct id other_source;
    struct file *file = NULL;
    int err;

    if (fd < 0)
        return fd;
    err = is_outsider(req, &store->source, fd) ? -EXDEV : file_open(req, store, fd, false, &file);
    if (err == -EBADMSG && rescue->salvages) {
        rescue->met_damage = true;
        err = file_open_salvaged(req, store, fd, &file);
    }
    if (!err && retired_age_of_file(req, &store->source, fd))
        log_line(LOG_WARNING,
                 "%s is under a retired key, so anyone who had that key could have written it",
                 rescue->name);
    /* What cannot be read is for the scan to report. */
    if (!err && file_format(file)->is_bare &&
        suspect_file(req, file, &other_source) == SUSPECT_FOREIGN) {
        foreign_count(&foreign, &other_source);
        foreign_explain(&foreign, &store->source, warn);
    }
    if (!err)
        err = file_scan(req, file, false, write_piece, rescue);
    file_close(req, file);
    backing_close(req, fd);
    if (err == -EXDEV)
        return fail(error, err, "%s is not in %s, and was not stored with its keys", rescue->name,
                    store->source.path);
    if (err == -EBADMSG)
        return fail(error, err, "%s: %s", rescue->name,
                    rescue->salvages ? "neither copy of the header is usable"
                                     : "--salvage would try each copy of the header");
    return err < 0 ? fail(error, err, "%s: %s", rescue->name, explain(err)) : 0;
}

static int run(const struct arguments *arguments)
{
    struct rescue rescue = {arguments->operands[1], arguments->flags[FLAG_SALVAGE], false};
    struct store store;
    struct error error;
    int err = offline_open_with_retired(arguments->req, &store, source_from_flags(arguments, true),
                                        &error);

    if (!err)
        err = copy_out(arguments->req, &store, &rescue, &error);
    store_close(arguments->req, &store);
    return rescue.met_damage && !err ? STATUS_FAILED : conclude(err, &error);
}

const struct command cat_command = {
    .name = "cat",
    .operands = "SOURCE FILE",
    .summary = "print a file of a source, with no mount",
    .details = "Decrypts FILE to standard output, and changes nothing. FILE is a path in SOURCE,\n"
               "which may be a backup, or a stored file of that source that lies anywhere. It\n"
               "stops at the first damaged block. The exit status is 1 if it met damage, also\n"
               "with --salvage.",
    .example = "measfs cat /data dir/notes.txt > notes.txt",
    .flags = TAKES_SOURCE_FLAGS | TAKES(FLAG_SALVAGE),
    .run = run,
};
