/* Checks one file for measfs fsck, and mends or accepts it where that was asked for. */
#include "cli/common/output.h"
#include "cli/fsck.h"
#include "fs/store/directory.h"
#include "fs/store/suspect.h"

#include <errno.h>

void check_report(struct check *check, bool is_damage, const struct piece *range, const char *what)
{
    check->damaged += is_damage && !check->is_damaged;
    check->is_damaged |= is_damage;
    progress_clear(&check->progress);
    if (check->findings)
        json_array_append_new(
            check->findings,
            json_pack("{so sb so* so* ss}", "path", json_printable(check->path), "damaged",
                      is_damage, "offset", range ? json_integer((json_int_t)range->offset) : NULL,
                      "length", range ? json_integer((json_int_t)range->length) : NULL, "message",
                      what));
    else if (range)
        print_line("%s: bytes %ju-%ju: %s", check->path, (uintmax_t)range->offset,
                   (uintmax_t)(range->offset + range->length - 1), what);
    else
        print_line("%s: %s", check->path, what);
}

static int check_piece(void *context, const struct piece *piece)
{
    struct check *check = context;

    if (piece->length == 0)
        check->end_error = piece->error;
    else if (piece->error)
        check_report(check, true, piece, explain(piece->error));
    progress_advance(&check->progress, 0, piece->length);
    return 0;
}

/* Its content is as it was, but a backup must see that its stored bytes are not. */
static void date_a_second_later(struct request *req, int fd, struct stat before)
{
    before.st_mtim.tv_sec++;
    backing_utimens(req, fd, (struct timespec[]){before.st_atim, before.st_mtim});
}

static int repair_header(struct request *req, struct check *check, int fd)
{
    struct backing_stat attr;
    int err = backing_stat(req, fd, "", &attr);

    if (!err)
        err = file_repair_header(req, &check->store, fd);
    if (!err)
        date_a_second_later(req, fd, attr.st);
    return err;
}

/* Yields the file all the same if one copy of its header is good. */
static int open_despite_header(struct request *req, struct check *check, int fd, struct file **file)
{
    int err = file_open_salvaged(req, &check->store, fd, file);

    if (err == -EBADMSG) {
        check->saw_everything = false;
        check_report(check, true, NULL,
                     "its header is damaged or cut off, so none of it can be read; restore it, or "
                     "delete it");
        return 0;
    }
    if (!err && check->repairs)
        err = repair_header(req, check, fd);
    if (!err)
        check_report(check, !check->repairs, NULL,
                     check->repairs
                         ? "restored the header from its good copy"
                         : "damaged header: --repair would restore it from its good copy");
    return err;
}

static int finish_conversion(struct request *req, struct check *check, struct file *file)
{
    int err;

    if (check->store.read_only) {
        check->unfinished++;
        check_report(check, false, NULL, "its interrupted conversion is still to be finished");
        return 0;
    }
    err = file_widen_access(req, file, true);
    if (!err)
        err = file_sync(req, file, false);
    if (err)
        check->unfinished++;
    else
        check_report(check, false, NULL, "finished its interrupted conversion");
    return err;
}

/* Resizing a file to its own size clears what lies past its end. */
static int settle_end(struct request *req, struct file *file, int fd)
{
    struct backing_stat attr;
    int err = file_stat(req, file, &attr);

    if (!err)
        err = file_widen_access(req, file, true);
    if (!err)
        err = file_resize(req, file, (uint64_t)attr.st.st_size);
    if (!err)
        date_a_second_later(req, fd, attr.st);
    return err ? err : file_sync(req, file, false);
}

static int check_ciphertext(struct request *req, struct check *check, struct file *file, int fd)
{
    int err;

    check->end_error = 0;
    err = file_scan(req, file, true, check_piece, check);
    if (err || (check->end_error != -ENODATA && check->end_error != -EBADMSG))
        return err ? err : check->end_error;
    if (check->repairs || check->place.is_accepted) {
        err = settle_end(req, file, fd);
        if (!err)
            check_report(check, false, NULL,
                         "settled its end: kept its size, and erased what was stored past it");
    } else if (check->end_error == -ENODATA) {
        check_report(check, true, NULL,
                     "it was cut short, or a crash came while its size changed; restore it, or "
                     "let --repair erase what is stored past its end");
    } else {
        check_report(check, false, NULL,
                     "stored bytes past its end are damaged, but no content is lost");
    }
    return err;
}

static int encrypt(struct request *req, struct check *check, struct file *file)
{
    int err = file_widen_access(req, file, true);

    if (!err)
        err = file_convert(req, file, &gcm_format, NULL);
    if (!err)
        check_report(check, false, NULL, "encrypted it");
    return err;
}

/* Where plaintext is not wanted, the file must not go on to take some. */
static int accept_as_content(struct request *req, struct check *check, struct file *file, int fd)
{
    int err;

    if (check->place.encrypts && check->store.source.keyed)
        return encrypt(req, check, file);
    err = policy_write(req, &check->store.source, fd, POLICY_PLAIN);
    if (!err)
        check_report(check, false, NULL, "accepted it as a plain file");
    return err;
}

/* What to say of a file that seems plain and may have lost its content, or NULL. */
static const char *loss_in(const struct check *check, enum suspicion suspicion, bool is_empty)
{
    if (suspicion == SUSPECT_FOREIGN)
        return "it is encrypted with a key that this source lacks; restore that key, or keep it as "
               "a plain file with --accept";
    if (!check->store.source.keyed)
        return NULL;
    if (suspicion == SUSPECT_HEADERLESS)
        return "it looks like an encrypted file whose header was wiped; restore it, or keep it "
               "as a plain file with --accept";
    if (suspicion == SUSPECT_STUB)
        return "it was cut short inside its header; restore it, or keep it with --accept";
    if (is_empty && check->place.encrypts)
        return "it is empty and plain in a directory that encrypts, so it was cut short or is "
               "older than that policy; restore it, or encrypt it with --repair";
    return NULL;
}

static int check_plaintext(struct request *req, struct check *check, struct file *file, int fd)
{
    const struct source *source = &check->store.source;
    struct backing_stat attr;
    struct id other_source;
    const int err = file_stat(req, file, &attr);
    const int suspicion = err ? err : suspect_file(req, file, &other_source);
    const char *loss;

    if (suspicion < 0)
        return suspicion;
    loss = loss_in(check, (enum suspicion)suspicion, attr.st.st_size == 0);
    if (loss && policy_read(req, source, fd) != POLICY_PLAIN) {
        if (check->place.is_accepted || (check->repairs && attr.st.st_size == 0))
            return accept_as_content(req, check, file, fd);
        if (suspicion == SUSPECT_FOREIGN)
            foreign_count(&check->foreign, &other_source);
        check->unencrypted += check->requires_encryption;
        check_report(check, true, NULL, loss);
    } else if (source_requires_encryption(source) && (check->repairs || check->place.is_accepted)) {
        return encrypt(req, check, file);
    } else if (check->requires_encryption) {
        check->unencrypted++;
        check_report(check, false, NULL,
                     source_requires_encryption(source)
                         ? "it is stored plain, and this source requires encryption; --repair "
                           "encrypts it"
                         : "it is stored plain");
    }
    return 0;
}

static void count_format(struct check *check, const struct format *format)
{
    check->authenticated += format->is_authenticated;
    check->unauthenticated += format_is_encrypted(format) && !format->is_authenticated;
    check->plain += format->is_plaintext && !check->is_damaged;
    check->outdated += format_is_outdated(format);
}

int check_file(struct request *req, struct check *check, int fd)
{
    struct file *file;
    int err = file_open(req, &check->store, fd, false, &file);

    if (err == -EBADMSG)
        err = open_despite_header(req, check, fd, &file);
    if (!err && file && file_is_converting(file))
        err = finish_conversion(req, check, file);
    if (!err && file) {
        err = file_format(file)->is_plaintext ? check_plaintext(req, check, file, fd)
                                              : check_ciphertext(req, check, file, fd);
        count_format(check, file_format(file));
    }
    file_close(req, file);
    return err;
}
