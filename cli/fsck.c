/* measfs fsck. */
#include "cli/common/foreign.h"
#include "cli/common/offline.h"
#include "cli/common/output.h"
#include "cli/common/progress.h"
#include "fs/store/directory.h"

#include <errno.h>

struct check {
    struct store store;
    bool repairs;
    bool requires_encryption;
    struct progress progress;
    json_t *findings; /* NULL unless the report is in JSON */

    const char *path; /* of the file at hand */
    bool is_damaged;

    json_int_t authenticated;
    json_int_t unauthenticated;
    json_int_t plain;
    json_int_t damaged;
    json_int_t unfinished;  /* conversions */
    json_int_t tearable;    /* files in a format that a power cut can damage */
    json_int_t unencrypted; /* files and directories that --require-encrypted objects to */
    struct foreign_files foreign;
    bool saw_every_header;
};

/* `range` may be NULL. `is_damage` is false for what has been, or can be, put right. */
static void report(struct check *check, bool is_damage, const struct piece *range, const char *what)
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

    if (piece->error && piece->length == 0)
        report(check, false, NULL, "stored bytes past its end are damaged, but no content is lost");
    else if (piece->error)
        report(check, true, piece, explain(piece->error));
    progress_advance(&check->progress, 0, piece->length);
    return 0;
}

/* Yields the file all the same if one copy of its header is good. */
static int open_despite_header(struct request *req, struct check *check, int fd, struct file **file)
{
    int err = file_open_salvaged(req, &check->store, fd, file);

    if (err == -EBADMSG) {
        check->saw_every_header = false;
        report(check, true, NULL, "damaged header: the whole file is unreadable");
        return 0;
    }
    if (!err && check->repairs)
        err = file_repair_header(req, &check->store, fd);
    if (!err)
        report(check, !check->repairs, NULL,
               check->repairs ? "restored the header from its good copy"
                              : "damaged header: --repair would restore it from its good copy");
    return err;
}

static int finish_conversion(struct request *req, struct check *check, struct file *file)
{
    int err;

    if (check->store.read_only) {
        check->unfinished++;
        report(check, false, NULL, "its interrupted conversion is still to be finished");
        return 0;
    }
    err = file_widen_access(req, file, true);
    if (!err)
        err = file_sync(req, file, false);
    if (err)
        check->unfinished++;
    else
        report(check, false, NULL, "finished its interrupted conversion");
    return err;
}

static void report_unencrypted(struct check *check, const char *what)
{
    check->unencrypted++;
    report(check, false, NULL, what);
}

/* How the source will be mounted is not known, so a directory without a policy may not encrypt. */
static int check_directory(struct request *req, struct check *check, int fd)
{
    const int encrypts = directory_encrypts(req, &check->store.source, fd, false);

    if (encrypts == 0)
        report_unencrypted(check, "a new file in this directory could be plain");
    return encrypts < 0 ? encrypts : 0;
}

static int check_file(struct request *req, struct check *check, int fd)
{
    struct file *file;
    int err = file_open(req, &check->store, fd, false, &file);

    if (err == -EBADMSG)
        err = open_despite_header(req, check, fd, &file);
    if (!err && file && file_is_converting(file))
        err = finish_conversion(req, check, file);
    if (!err && file) {
        const struct format *format = file_format(file);

        check->authenticated += format->is_authenticated;
        check->unauthenticated += format_is_encrypted(format) && !format->is_authenticated;
        check->plain += format->is_plaintext;
        check->tearable += format->can_tear;
        if (check->requires_encryption && format->is_plaintext)
            report_unencrypted(check, "it is stored plain");
        err = foreign_note(req, &check->foreign, file);
        if (!err)
            err = file_scan(req, file, true, check_piece, check);
    }
    file_close(req, file);
    return err;
}

static int check_entry(struct request *req, void *context, const struct walk_entry *entry)
{
    struct check *check = context;
    const uint64_t bytes_before = check->progress.bytes;
    int err = entry->error;

    if (is_state_directory(&check->store.source, entry) ||
        is_half_made_name(&check->store.source, entry->name))
        return WALK_SKIP;
    check->path = entry->depth ? entry->path : ".";
    check->is_damaged = false;
    if (!err && S_ISREG(entry->st.st_mode)) {
        err = check_file(req, check, entry->fd);
        check->progress.bytes = bytes_before;
        progress_advance(&check->progress, 1, (uint64_t)entry->st.st_size);
    }
    if (!err && S_ISDIR(entry->st.st_mode) && check->requires_encryption)
        err = check_directory(req, check, entry->fd);
    if (err) {
        check->saw_every_header = false;
        report(check, true, NULL, explain(err));
    }
    return 0;
}

static int count_entry(struct request *req, void *context, const struct walk_entry *entry)
{
    struct check *check = context;

    if (!entry->error && S_ISREG(entry->st.st_mode)) {
        check->progress.total_files++;
        check->progress.total_bytes += (uint64_t)entry->st.st_size;
    }
    return is_state_directory(&check->store.source, entry) ? WALK_SKIP : 0;
}

/* Only a walk that saw every file can tell that what a crash left belongs to none. */
static int sweep_leftovers(struct request *req, struct check *check)
{
    int images;

    if (!check->saw_every_header || check->unfinished || check->store.read_only)
        return 0;
    redo_drop_leftovers(req, &check->store.redo);
    images = staging_sweep(req, &check->store.source, check->repairs);
    check->path = check->store.source.control_name;
    if (images > 0)
        report(check, false, NULL,
               check->repairs
                   ? "deleted conversion images that no file needs"
                   : "holds conversion images that no file needs; --repair deletes them");
    return images < 0 ? images : 0;
}

static int check_source(struct request *req, struct check *check, struct error *error)
{
    const struct source *source = &check->store.source;
    int err = 0;

    store_recover(req, &check->store);
    if (check->progress.is_shown)
        err = tree_walk(req, source->root_fd, "", count_entry, check);
    if (!err)
        err = tree_walk(req, source->root_fd, "", check_entry, check);
    if (!err && source->keyed)
        err = sweep_leftovers(req, check);
    progress_clear(&check->progress);
    return err ? fail_errno(error, err, "cannot check %s", source->path) : 0;
}

static void print_remark(const char *line)
{
    print_line("%s", line);
}

static int summarize(const struct check *check)
{
    const struct source *source = &check->store.source;

    /* clang-format off */
    if (check->findings)
        return print_json(json_pack("{si sb sI sI sI sI sI so* sI so sO}",
            "schema", 1,
            "has_keys", (bool)source->keyed,
            "authenticated", check->authenticated,
            "unauthenticated", check->unauthenticated,
            "plain", check->plain,
            "damaged", check->damaged,
            "gcm_version_1", check->tearable,
            "unencrypted", check->requires_encryption ? json_integer(check->unencrypted) : NULL,
            "foreign", (json_int_t)check->foreign.count,
            "foreign_keys", foreign_json(&check->foreign),
            "findings", check->findings));
    /* clang-format on */
    if (!source->keyed)
        print_line("%s has no keys, so every file counts as plain", source->path);
    foreign_explain(&check->foreign, source, print_remark);
    if (check->tearable)
        print_line("GCM files of format version 1, which is not safe from power cuts: %lld. "
                   "measfs upgrade converts them",
                   check->tearable);
    print_line(
        "GCM files: %lld; XTS files, where damage cannot be seen: %lld; plain: %lld; damaged: %lld",
        check->authenticated, check->unauthenticated, check->plain, check->damaged);
    return STATUS_OK;
}

/* Ciphertext in a source without keys most likely means that a copy has left the keys behind. */
static bool has_failed(const struct check *check)
{
    return check->damaged || check->unencrypted ||
           (check->foreign.count && !check->store.source.keyed);
}

static int run(const struct arguments *arguments)
{
    struct check check = {.repairs = arguments->flags[FLAG_REPAIR],
                          .requires_encryption = arguments->flags[FLAG_REQUIRE_ENCRYPTED],
                          .saw_every_header = true};
    struct error error;
    int err, status;

    if (check.repairs && arguments->flags[FLAG_CHECK_ONLY])
        return wrong_call(arguments->command, "--repair and --check-only contradict each other");
    check.findings = arguments->flags[FLAG_JSON] ? json_array() : NULL;
    progress_init(&check.progress, arguments->flags[FLAG_PROGRESS]);
    err = offline_open(&check.store, arguments, arguments->flags[FLAG_CHECK_ONLY], &error);
    if (!err)
        err = check_source(arguments->req, &check, &error);
    status = err ? conclude(err, &error) : summarize(&check);
    store_close(arguments->req, &check.store);
    json_decref(check.findings);
    return has_failed(&check) ? STATUS_FAILED : status;
}

const struct command fsck_command = {
    .name = "fsck",
    .operands = "SOURCE",
    .summary = "check a source and finish what a crash interrupted",
    .details = "Reads every encrypted block of SOURCE, which must not be mounted, and names the\n"
               "damaged paths and byte ranges. Finishes interrupted conversions and writes. The\n"
               "exit status is 1 if anything is damaged or could not be read, or if SOURCE has\n"
               "encrypted files and no keys. --require-encrypted also lists each plain file and\n"
               "each directory that could make one, and fails on those.",
    .example = "measfs fsck /data",
    .flags = TAKES_SOURCE_FLAGS | TAKES(FLAG_CHECK_ONLY) | TAKES(FLAG_REPAIR) |
             TAKES(FLAG_REQUIRE_ENCRYPTED) | TAKES(FLAG_PROGRESS) | TAKES(FLAG_JSON),
    .run = run,
};
