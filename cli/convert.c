/* measfs encrypt, decrypt and upgrade. */
#include "base/log.h"
#include "base/units.h"
#include "cli/common/output.h"
#include "cli/common/progress.h"
#include "fs/client/mounted.h"
#include "fs/interface.h"

#include <errno.h>
#include <string.h>

struct conversion {
    bool encrypt;
    bool upgrades;
    struct progress progress;
    json_int_t converted;
    json_int_t bytes;
    json_int_t unchanged;
    json_int_t directories;
    json_int_t failed;
};

static bool needs_converting(const struct conversion *conversion, const struct mounted_entry *entry)
{
    if (!S_ISREG(entry->st.st_mode))
        return false;
    if (conversion->upgrades)
        return is_cipher(entry->cipher) && entry->version < FORMAT_VERSION;
    return strcmp(entry->cipher, "damaged") == 0 || is_cipher(entry->cipher) != conversion->encrypt;
}

static int ask_mount(struct request *req, const struct conversion *conversion, int fd)
{
    if (conversion->upgrades)
        return backing_setxattr(req, fd, SYSTEM_XATTR VERSION_XATTR, NEWEST_VERSION,
                                strlen(NEWEST_VERSION), 0);
    return backing_setxattr(req, fd, SYSTEM_XATTR SWITCH_XATTR, conversion->encrypt ? "1" : "0", 1,
                            0);
}

static const char *explain_refusal(const struct conversion *conversion, int err)
{
    if (err != -EPERM)
        return explain(err);
    return conversion->encrypt || conversion->upgrades
               ? "only its owner or root may convert it"
               : "only its owner or root may convert it, and nobody if its source requires "
                 "encryption";
}

static void count_work(struct request *req, void *context, const struct mounted_entry *entry)
{
    struct conversion *conversion = context;

    if (!entry->error && needs_converting(conversion, entry)) {
        conversion->progress.total_files++;
        conversion->progress.total_bytes += (uint64_t)entry->st.st_size;
    }
}

/* A directory comes before its files, so that what is created meanwhile follows its policy. */
static void convert_entry(struct request *req, void *context, const struct mounted_entry *entry)
{
    struct conversion *conversion = context;
    const bool is_work = !entry->error && needs_converting(conversion, entry);
    int err = entry->error;

    if (is_work || (!err && S_ISDIR(entry->st.st_mode) && !conversion->upgrades))
        err = ask_mount(req, conversion, entry->fd);
    if (err) {
        progress_clear(&conversion->progress);
        log_line(LOG_ERR, "%s: %s", entry->path, explain_refusal(conversion, err));
        conversion->failed++;
    } else if (is_work) {
        conversion->converted++;
        conversion->bytes += entry->st.st_size;
    } else if (S_ISDIR(entry->st.st_mode)) {
        conversion->directories += !conversion->upgrades;
    } else {
        conversion->unchanged++;
    }
    if (is_work)
        progress_advance(&conversion->progress, 1, (uint64_t)entry->st.st_size);
}

static int report(const struct conversion *conversion, bool as_json)
{
    if (as_json)
        return print_json(json_pack("{si sI sI sI sI sI}", "schema", 1, "converted",
                                    conversion->converted, "bytes", conversion->bytes, "unchanged",
                                    conversion->unchanged, "directories", conversion->directories,
                                    "failed", conversion->failed));
    print_line("files %s: %lld (%s); already so: %lld; directories set: %lld; failed: %lld",
               conversion->upgrades  ? "upgraded"
               : conversion->encrypt ? "encrypted"
                                     : "decrypted",
               conversion->converted, format_bytes((uint64_t)conversion->bytes).text,
               conversion->unchanged, conversion->directories, conversion->failed);
    return STATUS_OK;
}

static int run(const struct arguments *arguments)
{
    struct conversion conversion = {.encrypt = arguments->command == &encrypt_command,
                                    .upgrades = arguments->command == &upgrade_command};
    int status;

    progress_init(&conversion.progress, arguments->flags[FLAG_PROGRESS]);
    if (conversion.progress.is_shown) {
        mounted_walk(arguments->req, arguments->operands, arguments->flags[FLAG_RECURSIVE],
                     count_work, &conversion);
        progress_advance(&conversion.progress, 0, 0);
    }
    mounted_walk(arguments->req, arguments->operands, arguments->flags[FLAG_RECURSIVE],
                 convert_entry, &conversion);
    progress_clear(&conversion.progress);
    status = report(&conversion, arguments->flags[FLAG_JSON]);
    return conversion.failed ? STATUS_FAILED : status;
}

#define CONVERT_FLAGS (TAKES(FLAG_RECURSIVE) | TAKES(FLAG_PROGRESS) | TAKES(FLAG_JSON))

const struct command encrypt_command = {
    .name = "encrypt",
    .operands = "PATH...",
    .summary = "encrypt files in a mount",
    .details = "Encrypts files in a mount, and makes directories encrypt what is created in\n"
               "them. It is safe to interrupt and run again. The old plaintext may remain in\n"
               "free space on the device.",
    .example = "measfs encrypt -r /mnt/projects",
    .flags = CONVERT_FLAGS,
    .run = run,
};

const struct command decrypt_command = {
    .name = "decrypt",
    .operands = "PATH...",
    .summary = "decrypt files in a mount",
    .details = "Decrypts files in a mount, and makes directories leave new files plain. It is\n"
               "safe to interrupt and run again.",
    .example = "measfs decrypt -r /mnt/projects",
    .flags = CONVERT_FLAGS,
    .run = run,
};

const struct command upgrade_command = {
    .name = "upgrade",
    .operands = "PATH...",
    .summary = "convert encrypted files to the newest format",
    .details = "Converts encrypted files in a mount from format version 1 to version 2, so that\n"
               "their first change need not wait for that. Each keeps its cipher, and plain files\n"
               "stay as they are. It is safe to interrupt and run again.",
    .example = "measfs upgrade -r /mnt",
    .flags = CONVERT_FLAGS,
    .run = run,
};
