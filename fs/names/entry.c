/*
 * A name is sealed with its directory's id as the prefix. So every entry carries that id, and the
 * file that holds it only settles which entries belong. That file is never synced, and is made with
 * the first entry: where it is missing or damaged, the entries say what it was.
 */
#include "fs/names/seal.h"

#include "crypto/secret.h"
#include "fs/backing/tree.h"

#include <assert.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>

#define LONG_SUFFIX ".name"

/* Names are padded to a multiple of this, which hides their exact length. */
#define NAME_UNIT       ((size_t)16)
#define MAX_PADDED      (NAME_MAX + 1)
#define MAX_SHORT_BYTES 128

static_assert(BASE32_LENGTH(SEAL_BYTES + MAX_SHORT_BYTES) <= NAME_MAX, "a short name fits");
static_assert(SEAL_BYTES + MAX_PADDED <= sizeof((struct name){0}.sealed), "any name fits");

struct long_file {
    char name[REFERENCE_LENGTH + sizeof(LONG_SUFFIX)];
};

static struct long_file long_file_of(const char *stored)
{
    struct long_file file;

    snprintf(file.name, sizeof(file.name), "%.*s" LONG_SUFFIX, REFERENCE_LENGTH, stored);
    return file;
}

/* What is in the way may be anything, such as a link to someone's file, so it is never opened. */
static int write_own_file(struct request *req, int dir_fd, const char *name, struct byte_span bytes,
                          bool syncs)
{
    const struct account_scope extra = account_enter(&req->span, FOR_HEADER),
                               state = account_enter(&req->span, FOR_STATE);
    const int flags = O_WRONLY | O_CREAT | O_EXCL;
    const mode_t mode = S_IRUSR | S_IRGRP | S_IROTH;
    struct backing_file file = buffered_file(backing_open(req, dir_fd, name, flags, mode));
    int err;

    if (file.fd == -EEXIST && backing_unlink(req, dir_fd, name, 0) == 0)
        file.fd = backing_open(req, dir_fd, name, flags, mode);
    err = file.fd < 0 ? file.fd : backing_write(req, &file, bytes.data, bytes.size, 0, NULL);
    if (!err && syncs)
        err = backing_sync(req, file.fd, false);
    backing_file_close(req, &file);
    account_leave(&req->span, state);
    account_leave(&req->span, extra);
    return err;
}

/* Returns its size, and 0 for a file that is missing or cannot be ours. */
static ssize_t read_own_file(struct request *req, int dir_fd, const char *name, void *into,
                             size_t capacity)
{
    const struct account_scope scope = account_enter(&req->span, FOR_HEADER);
    const ssize_t size = tree_read_file(req, dir_fd, name, into, capacity);

    account_leave(&req->span, scope);
    return size == -ENOENT || size == -EFBIG || size == -ELOOP || size == -EISDIR ||
                   size == -ESPIPE || size == -ENXIO
               ? 0
               : size;
}

/* Returns ENTRY_USERS for any authentic name, whichever directory it was made for. */
static int open_name(struct request *req, const struct directory *directory, const char *stored,
                     struct name *name)
{
    ssize_t size = base32_decode(name->sealed, sizeof(name->sealed), stored);
    int age;

    if (size < SEAL_BYTES)
        return strcmp(stored, DIRECTORY_ID_NAME) == 0 ||
                       strcmp(stored, long_file_of(stored).name) == 0
                   ? ENTRY_OWN
                   : ENTRY_STRAY;
    name->long_size = 0;
    if (size == SEAL_BYTES) {
        size = read_own_file(req, directory->fd, long_file_of(stored).name,
                             name->sealed + SEAL_BYTES, MAX_PADDED);
        if (size <= MAX_SHORT_BYTES)
            return size < 0 ? (int)size : ENTRY_DAMAGED;
        size += SEAL_BYTES;
        name->long_size = (size_t)size;
    } else if (size > SEAL_BYTES + MAX_SHORT_BYTES) {
        return ENTRY_DAMAGED;
    }
    memset(name->text, 0, sizeof(name->text));
    age = unseal_text(req, directory->source, TEXT_NAME,
                      (struct byte_span){name->sealed, (size_t)size}, name->text);
    if (age < 0 && age != -EBADMSG)
        return age;
    name->shown = name->text;
    name->stored = stored;
    name->key_age = (size_t)age;
    return age < 0 || !name->text[0] || name->text[NAME_MAX] || strchr(name->text, '/') ||
                   is_dot_or_dotdot(name->text)
               ? ENTRY_DAMAGED
               : ENTRY_USERS;
}

/* Whoever comes first decides. */
static void settle_id(const struct directory *directory, uint64_t value)
{
    uint64_t unknown = 0;

    atomic_compare_exchange_strong(&directory->id->value, &unknown, value);
}

static int take_id_from_entry(struct request *req, void *context, int dir_fd, const char *stored)
{
    struct name name;
    const int kind = open_name(req, context, stored, &name);

    if (kind == ENTRY_USERS)
        settle_id(context, get_le(name.sealed, SEAL_PREFIX_BYTES));
    return kind < 0 ? kind : kind == ENTRY_USERS;
}

/* Leaves the id unknown for a directory that has never had an entry. */
static int learn_id(struct request *req, const struct directory *directory)
{
    uint8_t copies[2][SEAL_PREFIX_BYTES];
    ssize_t size;

    if (!directory->source->keyring || directory->id->value)
        return directory->source->keyring ? 0 : -ENOKEY;
    size = read_own_file(req, directory->fd, DIRECTORY_ID_NAME, copies, sizeof(copies));
    if (size == sizeof(copies) && memcmp(copies[0], copies[1], SEAL_PREFIX_BYTES) == 0 &&
        !is_all_zero(copies[0], SEAL_PREFIX_BYTES)) {
        settle_id(directory, get_le(copies[0], SEAL_PREFIX_BYTES));
        directory->id->is_stored = true;
        return 0;
    }
    if (size >= 0 || size == -EACCES)
        size = tree_each_name(req, directory->fd, take_id_from_entry, (void *)directory);
    return (int)MIN(size, 0);
}

static int store_id(struct request *req, const struct directory *directory)
{
    uint8_t copies[2][SEAL_PREFIX_BYTES];
    int err = learn_id(req, directory);

    while (!err && !directory->id->value) {
        uint64_t drawn;

        err = random_bytes(&drawn, sizeof(drawn));
        settle_id(directory, err ? 0 : drawn);
    }
    if (err || directory->id->is_stored)
        return err;
    put_le(copies[0], directory->id->value, SEAL_PREFIX_BYTES);
    put_le(copies[1], directory->id->value, SEAL_PREFIX_BYTES);
    /* The entry that follows will meet any failure too, or else stand in for this file. */
    directory->id->is_stored =
        write_own_file(req, directory->fd, DIRECTORY_ID_NAME,
                       (struct byte_span){(const uint8_t *)copies, sizeof(copies)}, false) == 0;
    return 0;
}

static int seal_name(struct request *req, const struct directory *directory, size_t age,
                     struct name *name)
{
    const size_t length = strlen(name->shown), size = roundup(length, NAME_UNIT);
    uint8_t padded[MAX_PADDED] = {0};
    int err;

    if (length > NAME_MAX)
        return -ENAMETOOLONG;
    memcpy(padded, name->shown, length);
    err = seal_text(req, directory->source, TEXT_NAME, age, directory->id->value,
                    (struct byte_span){padded, size}, name->sealed);
    if (err)
        return err;
    name->key_age = age;
    name->long_size = size > MAX_SHORT_BYTES ? SEAL_BYTES + size : 0;
    name->stored = name->text;
    base32_encode(name->text, name->sealed, SEAL_BYTES + (name->long_size ? 0 : size));
    return 0;
}

static void pass_through(struct name *name, const char *text)
{
    name->shown = name->stored = text;
    name->key_age = name->long_size = 0;
}

/* -ENOENT unless an entry has the name under a key of that age or an older one. */
static int find_from(struct request *req, const struct directory *directory, size_t age,
                     struct name *name)
{
    const struct source *source = directory->source;
    int err = -ENOENT;

    for (; err == -ENOENT && source_has_old_keys(source) && age < source->keyring->count; age++) {
        struct backing_stat attr;

        err = seal_name(req, directory, age, name);
        if (!err)
            err = backing_stat_reached(req, directory->fd, name->stored, &attr);
    }
    return err == -ELOOP ? 0 : err;
}

int name_find(struct request *req, const struct directory *directory, const char *shown,
              struct name *name)
{
    int err;

    pass_through(name, shown);
    if (!source_hides_names(directory->source))
        return 0;
    err = learn_id(req, directory);
    if (err)
        return err;
    err = find_from(req, directory, 0, name);
    return err == -ENOENT ? seal_name(req, directory, 0, name) : err;
}

/* An entry may have this name already, so a file that is right must stay where it is. */
static int store_long_name(struct request *req, int dir_fd, const struct name *name)
{
    const struct byte_span rest = {name->sealed + SEAL_BYTES, name->long_size - SEAL_BYTES};
    const struct long_file file = long_file_of(name->stored);
    uint8_t found[MAX_PADDED];
    const ssize_t size = read_own_file(req, dir_fd, file.name, found, sizeof(found));
    int fd, err;

    if (size != (ssize_t)rest.size || memcmp(found, rest.data, rest.size) != 0)
        return size < 0 ? (int)size : write_own_file(req, dir_fd, file.name, rest, true);
    fd = backing_open(req, dir_fd, file.name, O_PATH, 0);
    err = fd < 0 ? fd : backing_sync_inode(req, fd);
    backing_close(req, fd);
    return err;
}

static int prepare(struct request *req, const struct directory *directory, const char *shown,
                   bool is_anew, struct name *name)
{
    int err;

    pass_through(name, shown);
    if (!source_hides_names(directory->source))
        return 0;
    err = store_id(req, directory);
    if (!err)
        err = is_anew ? seal_name(req, directory, 0, name) : name_find(req, directory, shown, name);
    return err || !name->long_size ? err : store_long_name(req, directory->fd, name);
}

int name_prepare(struct request *req, const struct directory *directory, const char *shown,
                 struct name *name)
{
    return prepare(req, directory, shown, false, name);
}

int name_prepare_anew(struct request *req, const struct directory *directory, const char *shown,
                      struct name *name)
{
    return prepare(req, directory, shown, true, name);
}

void name_tidy(struct request *req, const struct directory *directory, const struct name *name)
{
    struct backing_stat attr;

    if (name->long_size && backing_stat_reached(req, directory->fd, name->stored, &attr) == -ENOENT)
        backing_unlink(req, directory->fd, long_file_of(name->stored).name, 0);
}

int name_find_twin(struct request *req, const struct directory *directory, const struct name *name,
                   struct name *twin)
{
    pass_through(twin, name->shown);
    return source_hides_names(directory->source)
               ? find_from(req, directory, name->key_age + 1, twin)
               : -ENOENT;
}

int name_reveal(struct request *req, const struct directory *directory, const char *stored,
                struct name *name)
{
    int kind;

    pass_through(name, stored);
    if (!source_hides_names(directory->source) || is_dot_or_dotdot(stored))
        return ENTRY_USERS;
    kind = learn_id(req, directory);
    if (kind == 0)
        kind = open_name(req, directory, stored, name);
    return kind == ENTRY_USERS && get_le(name->sealed, SEAL_PREFIX_BYTES) != directory->id->value
               ? ENTRY_MISPLACED
               : kind;
}

int name_open_path(struct request *req, const struct source *source, const char *path)
{
    char *copy = strdup(path), *rest = copy;
    int fd = copy ? backing_reopen(req, source->root_fd, O_PATH) : -ENOMEM;
    const char *shown;

    while (fd >= 0 && (shown = strsep(&rest, "/"))) {
        const struct directory parent = {source, fd, &(struct directory_id){0}};
        struct name name;
        int err;

        if (!*shown || strcmp(shown, ".") == 0)
            continue;
        err = strcmp(shown, "..") == 0 ? -EXDEV : name_find(req, &parent, shown, &name);
        fd = err ? err : backing_open(req, parent.fd, name.stored, O_PATH, 0);
        backing_close(req, parent.fd);
    }
    free(copy);
    return fd;
}
