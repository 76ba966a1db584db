/* measfs fsck. */
#include "cli/fsck.h"

#include "cli/common/output.h"
#include "fs/client/offline.h"
#include "fs/store/directory.h"

#include <errno.h>
#include <string.h>

struct walk {
    struct check check;
    size_t accepted_count;
    struct stat accepted[MAX_GIVEN_FLAGS];
    struct check_place parents[WALK_MAX_DEPTH + 2]; /* of the entries at each depth */

    /* Where names are hidden: the path as users know it, and each of its directories. */
    char path[(WALK_MAX_DEPTH + 2) * SHOWN_NAME_BYTES];
    struct level {
        size_t path_length; /* with a slash at its end */
        struct directory_state state;
    } levels[WALK_MAX_DEPTH + 2];
};

static int find_accepted(const struct arguments *arguments, struct walk *walk, struct error *error)
{
    for (size_t i = 0; i < arguments->given_count; i++) {
        const struct given_flag *given = &arguments->given[i];
        struct backing_stat attr;
        int fd, err;

        if (given->flag != FLAG_ACCEPT)
            continue;
        fd = given->value[0]
                 ? offline_find(arguments->req, &walk->check.store.source, given->value, false,
                                error)
                 : fail(error, -EINVAL, "--accept needs a path; . stands for the whole source");
        if (fd < 0)
            return fd;
        err = backing_stat(arguments->req, fd, "", &attr);
        backing_close(arguments->req, fd);
        if (err)
            return fail_errno(error, err, "%s", given->value);
        walk->accepted[walk->accepted_count++] = attr.st;
    }
    return 0;
}

static bool is_named_as_accepted(const struct walk *walk, const struct stat *attr)
{
    for (size_t i = 0; i < walk->accepted_count; i++)
        if (walk->accepted[i].st_ino == attr->st_ino && walk->accepted[i].st_dev == attr->st_dev)
            return true;
    return false;
}

/* How the source will be mounted is not known, so a directory without a policy may not encrypt. */
static int check_directory(struct request *req, struct check *check, int fd)
{
    const int encrypts = directory_encrypts(req, &check->store.source, fd, false);

    check->place.encrypts = encrypts > 0;
    if (encrypts == 0 && check->requires_encryption) {
        check->unencrypted++;
        check_report(check, false, NULL, "a new file in this directory could be plain");
    }
    return encrypts < 0 && check->requires_encryption ? encrypts : 0;
}

/* A limit of ours or of this process says nothing about the files behind it. */
static void report_failure(struct check *check, int err)
{
    const bool is_limit =
        err == -ELOOP || err == -EMFILE || err == -ENFILE || err == -ENOMEM || err == -EACCES;
    char message[128];

    check->saw_everything = false;
    check->unchecked += is_limit;
    if (err == -ELOOP)
        snprintf(message, sizeof(message), "not checked: the limit is a tree %d directories deep",
                 WALK_MAX_DEPTH);
    else
        snprintf(message, sizeof(message), "not checked: %s", explain(err));
    check_report(check, !is_limit, NULL, is_limit ? message : explain(err));
}

static int check_hidden(struct request *req, struct walk *walk, const struct walk_entry *entry)
{
    struct check *check = &walk->check;
    struct level *level = &walk->levels[entry->depth];
    int result = 0;

    if (entry->depth) {
        if (level->path_length)
            walk->path[level->path_length - 1] = '/';
        check->path = walk->path;
        result = check_name(req, check,
                            &(struct directory){&check->store.source, entry->dir_fd, &level->state},
                            entry->name, walk->path + level->path_length);
    }
    directory_state_release(&level[1].state);
    level[1].path_length = entry->depth ? strlen(walk->path) + 1 : 0;
    return result || entry->error ? result : check_hidden_texts(req, check, entry);
}

static int check_entry(struct request *req, void *context, const struct walk_entry *entry)
{
    struct walk *walk = context;
    struct check *check = &walk->check;
    const uint64_t bytes_before = check->progress.bytes;
    int err = entry->error;

    if (is_state_directory(&check->store.source, entry) ||
        is_half_made_name(&check->store.source, entry->name))
        return WALK_SKIP;
    check->path = entry->depth ? entry->path : ".";
    check->is_damaged = false;
    check->place = walk->parents[entry->depth];
    check->is_retired = check->place.has_retired_name;
    check->place.is_accepted |= is_named_as_accepted(walk, &entry->st);
    if (source_hides_names(&check->store.source)) {
        const int result = check_hidden(req, walk, entry);

        if (result == WALK_SKIP)
            return WALK_SKIP;
        err = err ? err : result;
    }
    if (!err && S_ISREG(entry->st.st_mode)) {
        check_key_age(check, retired_age_of_file(req, &check->store.source, entry->fd));
        err = check_file(req, check, entry->fd);
        check->progress.bytes = bytes_before;
        progress_advance(&check->progress, 1, (uint64_t)entry->st.st_size);
    }
    if (!err && S_ISDIR(entry->st.st_mode)) {
        err = check_directory(req, check, entry->fd);
        walk->parents[entry->depth + 1] = check->place;
    }
    if (err)
        report_failure(check, err);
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

static int check_source(struct request *req, struct walk *walk, struct error *error)
{
    struct check *check = &walk->check;
    const struct source *source = &check->store.source;
    int err = 0;

    check->requires_encryption |= source_requires_encryption(source);
    store_recover(req, &check->store);
    check_key_store(req, check);
    if (check->progress.is_shown)
        err = tree_walk(req, source->root_fd, "", count_entry, check);
    if (!err)
        err = tree_walk(req, source->root_fd, "", check_entry, walk);
    if (err)
        fail_errno(error, err, "cannot check %s", source->path);
    else if (source->keyed)
        err = check_state_directory(req, check, error);
    progress_clear(&check->progress);
    return err;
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
        return print_json(json_pack("{si sb sI sI sI sI sI sI sI sI so* sI so sO}",
            "schema", 1,
            "has_keys", (bool)source->keyed,
            "authenticated", check->authenticated,
            "unauthenticated", check->unauthenticated,
            "plain", check->plain,
            "damaged", check->damaged,
            "unchecked", check->unchecked,
            "strays", check->strays,
            "retired", check->retired,
            "version_1", check->outdated,
            "unencrypted", check->requires_encryption ? json_integer(check->unencrypted) : NULL,
            "foreign", (json_int_t)check->foreign.count,
            "foreign_keys", foreign_json(&check->foreign),
            "findings", check->findings));
    /* clang-format on */
    if (!source->keyed)
        print_line("%s has no keys, so it serves every file as plain", source->path);
    foreign_explain(&check->foreign, source, print_remark);
    if (check->unchecked)
        print_line("files and trees that were not checked: %lld", check->unchecked);
    if (check->strays)
        print_line("stray files that other programs have put here: %lld", check->strays);
    if (check->retired)
        print_line("files and directories under a retired key: %lld. measfs cat reads them. If you "
                   "trust them, --accept takes that key back into use",
                   check->retired);
    if (source_has_old_keys(source))
        print_line("an old key is kept until measfs upgrade -r has moved everything off it");
    if (check->outdated)
        print_line("files of format version 1: %lld. Each is upgraded before its first change, or "
                   "by measfs upgrade",
                   check->outdated);
    print_line(
        "GCM files: %lld; XTS files, where damage cannot be seen: %lld; plain: %lld; damaged: %lld",
        check->authenticated, check->unauthenticated, check->plain, check->damaged);
    return STATUS_OK;
}

static int run(const struct arguments *arguments)
{
    struct walk walk = {.check = {.repairs = arguments->flags[FLAG_REPAIR],
                                  .requires_encryption = arguments->flags[FLAG_REQUIRE_ENCRYPTED],
                                  .saw_everything = true}};
    struct check *check = &walk.check;
    struct error error;
    int err, status;

    if ((check->repairs || arguments->flags[FLAG_ACCEPT]) && arguments->flags[FLAG_CHECK_ONLY])
        return wrong_call(arguments->command, "--%s and --check-only contradict each other",
                          flag_name(check->repairs ? FLAG_REPAIR : FLAG_ACCEPT));
    check->findings = arguments->flags[FLAG_JSON] ? json_array() : NULL;
    progress_init(&check->progress, arguments->flags[FLAG_PROGRESS]);
    err = offline_open_with_retired(arguments->req, &check->store,
                                    source_from_flags(arguments, arguments->flags[FLAG_CHECK_ONLY]),
                                    &error);
    if (!err)
        err = find_accepted(arguments, &walk, &error);
    if (!err)
        err = check_source(arguments->req, &walk, &error);
    status = err ? conclude(err, &error) : summarize(check);
    store_close(arguments->req, &check->store);
    json_decref(check->findings);
    check_hidden_end(check);
    for (size_t depth = 0; depth < COUNT_OF(walk.levels); depth++)
        directory_state_release(&walk.levels[depth].state);
    return check->damaged || check->unchecked || check->unencrypted ? STATUS_FAILED : status;
}

const struct command fsck_command = {
    .name = "fsck",
    .operands = "SOURCE",
    .summary = "check a source and finish what a crash interrupted",
    .details = "Reads every encrypted block of SOURCE, which must not be mounted, and finishes\n"
               "interrupted conversions. It names each file that cannot be read back whole, and\n"
               "each plain file if SOURCE requires encryption, and then exits with 1. Restore\n"
               "such a file if you can: --repair and --accept only make it pass as it now reads.\n"
               "--require-encrypted also fails on plain files where none is required, and on\n"
               "each directory that could make one.",
    .example = "measfs fsck /data",
    .flags = TAKES_SOURCE_FLAGS | TAKES(FLAG_CHECK_ONLY) | TAKES(FLAG_REPAIR) | TAKES(FLAG_ACCEPT) |
             TAKES(FLAG_REQUIRE_ENCRYPTED) | TAKES(FLAG_PROGRESS) | TAKES(FLAG_JSON),
    .run = run,
};
