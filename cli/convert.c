/* measfs encrypt, decrypt and upgrade. */
#include "base/log.h"
#include "base/units.h"
#include "cli/common/output.h"
#include "cli/common/progress.h"
#include "fs/client/keys.h"
#include "fs/client/mounted.h"
#include "fs/interface.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/xattr.h>

/* A batch syncs the whole filesystem, which is not worth it for a few files. */
#define LEAST_BATCH 4

/* Small files that wait to be converted together. Each has a descriptor and a path of its own. */
struct batch {
    struct mounted_entry entries[BATCH_FILES];
    size_t count;
};

struct conversion {
    bool encrypt;
    bool upgrades;
    struct batch batch;
    struct progress progress;
    json_int_t converted;
    json_int_t bytes;
    json_int_t unchanged;
    json_int_t directories;
    json_int_t failed;
    json_int_t retired_keys;
};

static bool needs_converting(const struct conversion *conversion, const struct mounted_entry *entry)
{
    if (!S_ISREG(entry->st.st_mode))
        return false;
    if (conversion->upgrades)
        return is_cipher(entry->cipher) && (entry->version < FORMAT_VERSION || entry->has_old_key);
    return strcmp(entry->cipher, "damaged") == 0 || is_cipher(entry->cipher) != conversion->encrypt;
}

/* A large directory takes many requests, so that other programs can use it in between. */
static int ask_for_upgrade(struct request *req, const struct mounted_entry *entry)
{
    int err;

    do
        err = backing_setxattr(req, entry->fd, SYSTEM_XATTR VERSION_XATTR, NEWEST_VERSION,
                               strlen(NEWEST_VERSION), 0);
    while (err == -EINPROGRESS && S_ISDIR(entry->st.st_mode));
    return err;
}

static int ask_mount(struct request *req, const struct conversion *conversion,
                     const struct mounted_entry *entry)
{
    if (conversion->upgrades)
        return ask_for_upgrade(req, entry);
    return backing_setxattr(req, entry->fd, SYSTEM_XATTR SWITCH_XATTR,
                            conversion->encrypt ? "1" : "0", 1, 0);
}

static const char *explain_refusal(const struct conversion *conversion, int err)
{
    if (err == -ETXTBSY && conversion->upgrades)
        return "another program is in the middle of listing it; run this again";
    if (err == -EBUSY && conversion->upgrades)
        return "a filesystem is mounted on one of its stored entries; unmount that, and run this "
               "again";
    if (err == -ENAMETOOLONG && conversion->upgrades)
        return "a conflict copy in it has a name of over 255 bytes; rename that, and run this "
               "again";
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

static void convert_entry(struct request *req, struct conversion *conversion,
                          const struct mounted_entry *entry)
{
    const bool is_work = !entry->error && needs_converting(conversion, entry);
    const bool sets_directory = !entry->error && S_ISDIR(entry->st.st_mode) &&
                                (!conversion->upgrades || entry->has_old_key);
    int err = entry->error;

    if (is_work || sets_directory)
        err = ask_mount(req, conversion, entry);
    if (err) {
        progress_clear(&conversion->progress);
        log_line(LOG_ERR, "%s: %s", entry->path, explain_refusal(conversion, err));
        conversion->failed++;
    } else if (is_work) {
        conversion->converted++;
        conversion->bytes += entry->st.st_size;
    } else if (S_ISDIR(entry->st.st_mode)) {
        conversion->directories += sets_directory;
    } else {
        conversion->unchanged++;
    }
    if (is_work)
        progress_advance(&conversion->progress, 1, (uint64_t)entry->st.st_size);
}

static void ask_for_batch(struct request *req, const struct conversion *conversion)
{
    const struct batch *batch = &conversion->batch;
    char value[1 + BATCH_FILES * sizeof(uint64_t)], *end = value + 1;

    value[0] = (char)(conversion->upgrades  ? BATCH_UPGRADE
                      : conversion->encrypt ? BATCH_ENCRYPT
                                            : BATCH_DECRYPT);
    for (size_t i = 0; i < batch->count; i++)
        end = mempcpy(end, &(uint64_t){batch->entries[i].st.st_ino}, sizeof(uint64_t));
    backing_setxattr(req, batch->entries->fd, SYSTEM_XATTR BATCH_XATTR, value,
                     (size_t)(end - value), 0);
}

/* Asking for a file that the batch has converted takes no sync, and any other tells its error. */
static void convert_batch(struct request *req, struct conversion *conversion)
{
    struct batch *batch = &conversion->batch;

    if (batch->count >= LEAST_BATCH)
        ask_for_batch(req, conversion);
    for (size_t i = 0; i < batch->count; i++) {
        convert_entry(req, conversion, &batch->entries[i]);
        backing_close(req, batch->entries[i].fd);
        free((char *)batch->entries[i].path);
    }
    batch->count = 0;
}

/* Returns false if the file is to be converted by itself. */
static bool add_to_batch(struct request *req, struct conversion *conversion,
                         const struct mounted_entry *entry)
{
    struct batch *batch = &conversion->batch;
    struct mounted_entry kept = *entry;

    if (entry->st.st_size > BATCH_FILE_BYTES)
        return false;
    /* In another mount, its number would stand for another file. */
    if (batch->count == BATCH_FILES ||
        (batch->count && batch->entries->st.st_dev != entry->st.st_dev))
        convert_batch(req, conversion);
    kept.fd = fcntl(entry->fd, F_DUPFD_CLOEXEC, 0);
    kept.path = kept.fd < 0 ? NULL : strdup(entry->path);
    if (!kept.path) {
        backing_close(req, kept.fd);
        convert_batch(req, conversion);
        return false;
    }
    batch->entries[batch->count++] = kept;
    return true;
}

/* A directory comes before its files, so that what is created meanwhile follows its policy. */
static void visit_entry(struct request *req, void *context, const struct mounted_entry *entry)
{
    struct conversion *conversion = context;

    if (entry->is_operand)
        convert_batch(req, conversion);
    if (entry->error || entry->is_operand || !needs_converting(conversion, entry) ||
        !add_to_batch(req, conversion, entry))
        convert_entry(req, conversion, entry);
}

static bool is_root_of(const struct key_link *link, const char *path)
{
    char resolved[PATH_MAX];

    return realpath(path, resolved) && strcmp(resolved, link->root) == 0;
}

/* Whether the command was to upgrade all of this mount. */
static bool covers_mount(const struct arguments *arguments, const struct key_link *link)
{
    for (char *const *path = arguments->operands; *path; path++)
        if (is_root_of(link, *path))
            return arguments->flags[FLAG_RECURSIVE];
    return false;
}

/* After an upgrade of a part, it is no failure that the other parts still need the key. */
static void retire_in_mount(const struct arguments *arguments, struct key_link *link,
                            struct conversion *conversion)
{
    struct error error;
    int err = key_link_ask(link, KEYS_SHOW, &error);

    if (!err && !link->order->keystore.old_key_count)
        return;
    if (!err)
        err = key_link_ask(link, KEYS_RETIRE_OLD, &error);
    if (!err) {
        conversion->retired_keys++;
        return;
    }
    log_line(LOG_WARNING, "the old key stays in use: %s", error.text);
    conversion->failed += err != -EBUSY || covers_mount(arguments, link);
}

static bool mount_has_old_key(const char *path)
{
    char answer;

    return getxattr(path, SYSTEM_XATTR OLD_KEY_XATTR, &answer, 1) == 1 && answer != '-';
}

static void retire_old_keys(const struct arguments *arguments, struct conversion *conversion)
{
    char last_root[PATH_MAX] = "";

    for (char *const *path = arguments->operands; *path; path++) {
        struct key_link link;
        struct error error;
        const int err = key_link_open(&link, *path, arguments->flags[FLAG_CONTROL], &error);

        if (!err && strcmp(link.root, last_root) != 0) {
            memcpy(last_root, link.root, sizeof(last_root));
            retire_in_mount(arguments, &link, conversion);
        }
        /* Another user may upgrade files of their own, and has no say in the keys. */
        if (err == -ENOENT && mount_has_old_key(*path)) {
            log_line(LOG_ERR, "the old key stays in use: %s", error.text);
            conversion->failed++;
        }
        key_link_close(&link);
    }
}

static int report(const struct conversion *conversion, bool as_json)
{
    if (as_json)
        return print_json(
            json_pack("{si sI sI sI sI sI so*}", "schema", 1, "converted", conversion->converted,
                      "bytes", conversion->bytes, "unchanged", conversion->unchanged, "directories",
                      conversion->directories, "failed", conversion->failed, "dropped_old_key",
                      conversion->upgrades ? json_boolean(conversion->retired_keys) : NULL));
    print_line("files %s: %lld (%s); already so: %lld; directories set: %lld; failed: %lld",
               conversion->upgrades  ? "upgraded"
               : conversion->encrypt ? "encrypted"
                                     : "decrypted",
               conversion->converted, format_bytes((uint64_t)conversion->bytes).text,
               conversion->unchanged, conversion->directories, conversion->failed);
    if (conversion->retired_keys)
        print_line("dropped the old key from use. It is kept as a retired key, with which measfs "
                   "cat and fsck read older copies");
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
    mounted_walk(arguments->req, arguments->operands, arguments->flags[FLAG_RECURSIVE], visit_entry,
                 &conversion);
    convert_batch(arguments->req, &conversion);
    progress_clear(&conversion.progress);
    if (conversion.upgrades)
        retire_old_keys(arguments, &conversion);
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
               "safe to interrupt and run again. Each file's modification time moves on by a\n"
               "second, so that backups copy it.",
    .example = "measfs decrypt -r /mnt/projects",
    .flags = CONVERT_FLAGS,
    .run = run,
};

const struct command upgrade_command = {
    .name = "upgrade",
    .operands = "PATH...",
    .summary = "move encrypted files to the newest format and key",
    .details = "Converts encrypted files in a mount from format version 1 to version 2, and\n"
               "after measfs key rotate moves them and any hidden names to the new key. Each\n"
               "such file's modification time moves on by a second, so that backups copy it.\n"
               "The old key is retired once nothing in the source needs it, so first mount every\n"
               "filesystem that belongs under the source. An upgrade of a whole mount fails if\n"
               "the key has to stay in use. It is safe to interrupt and run again.",
    .example = "measfs upgrade -r /mnt",
    .flags = CONVERT_FLAGS | TAKES(FLAG_CONTROL),
    .run = run,
};
