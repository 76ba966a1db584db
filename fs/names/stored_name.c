#include "fs/names/stored_name.h"

#include "crypto/bytes.h"
#include "fs/backing/data.h"
#include "fs/backing/tree.h"
#include "fs/names/seal.h"

#include <assert.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#define BASE32_DIGITS "abcdefghijklmnopqrstuvwxyz234567"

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
int own_file_write(struct request *req, int dir_fd, const char *name, struct byte_span bytes)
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
    if (err)
        backing_file_close(req, &file);
    account_leave(&req->span, state);
    account_leave(&req->span, extra);
    return err ? err : file.fd;
}

ssize_t own_file_read(struct request *req, int dir_fd, const char *name, void *into,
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

/* eCryptfs, for one, takes names of only 143 bytes. */
static size_t name_max_in(struct request *req, const struct directory *directory)
{
    struct statvfs filesystem;

    if (directory->state->name_max)
        return directory->state->name_max;
    if (backing_statvfs(req, directory->fd, &filesystem) != 0 || !filesystem.f_namemax)
        return NAME_MAX;
    directory->state->name_max = (uint8_t)MIN(filesystem.f_namemax, (unsigned long)NAME_MAX);
    return directory->state->name_max;
}

/* The shortest names are the most common, and are spared the question. */
static bool needs_long_form(struct request *req, const struct directory *directory,
                            size_t padded_size)
{
    if (padded_size > MAX_SHORT_BYTES)
        return true;
    return padded_size > NAME_UNIT &&
           BASE32_LENGTH(SEAL_BYTES + padded_size) > name_max_in(req, directory);
}

int stored_name_make(struct request *req, const struct directory *directory,
                     const struct spelling *spelling, size_t age, struct name *name)
{
    const size_t suffix_length = strlen(spelling->suffix);
    const size_t length = strlen(name->shown) - suffix_length, size = roundup(length, NAME_UNIT);
    char padded[MAX_PADDED] = {0};
    bool is_long;
    int err;

    if (length > NAME_MAX)
        return -ENAMETOOLONG;
    if (spelling->is_long && needs_long_form(req, directory, size))
        return -ENOENT;
    *(char *)mempcpy(padded, name->shown, length) = '\0';
    err = seal_text(req, directory->source, TEXT_NAME, age, spelling->id,
                    (struct byte_span){(const uint8_t *)padded, size}, name->sealed);
    if (err)
        return err;
    is_long = spelling->is_long || needs_long_form(req, directory, size);
    name->key_age = age;
    name->long_size = is_long ? SEAL_BYTES + size : 0;
    name->stored = name->text;
    base32_encode(name->text, name->sealed, SEAL_BYTES + (is_long ? 0 : size));
    memcpy(name->text + strlen(name->text), spelling->suffix, suffix_length + 1);
    return 0;
}

/* Decodes the digits that `stored` begins with, and yields what follows. -1 if they are no code. */
static ssize_t decode(const char *stored, struct name *name, const char **suffix)
{
    const size_t length = strspn(stored, BASE32_DIGITS);
    char digits[NAME_MAX + 1];

    *suffix = stored + length;
    if (strlen(stored) > NAME_MAX)
        return -1;
    *(char *)mempcpy(digits, stored, length) = '\0';
    return base32_decode(name->sealed, sizeof(name->sealed), digits);
}

bool stored_name_is_usual(const struct directory *directory, const char *stored)
{
    const char *suffix;
    struct name name;

    return decode(stored, &name, &suffix) > SEAL_BYTES && !*suffix &&
           get_le(name.sealed, SEAL_PREFIX_BYTES) == directory->state->id;
}

static bool is_valid_name(const char text[MAX_PADDED])
{
    return text[0] && !text[NAME_MAX] && !strchr(text, '/') && !is_dot_or_dotdot(text);
}

/* Opens the `size` bytes in name->sealed, or with just prefix and IV there, the long name. */
static int unseal_name(struct request *req, const struct directory *directory, const char *stored,
                       size_t size, struct name *name)
{
    int age;

    name->long_size = 0;
    if (size > SEAL_BYTES + MAX_SHORT_BYTES)
        return ENTRY_DAMAGED;
    if (size == SEAL_BYTES) {
        const ssize_t rest = own_file_read(req, directory->fd, long_file_of(stored).name,
                                           name->sealed + SEAL_BYTES, MAX_PADDED);

        if (rest < 0)
            return (int)rest;
        size = name->long_size = SEAL_BYTES + (size_t)rest;
    }
    memset(name->text, 0, sizeof(name->text));
    age = unseal_text(req, directory->source, TEXT_NAME, (struct byte_span){name->sealed, size},
                      name->text);
    if (age < 0)
        return age == -EBADMSG ? ENTRY_DAMAGED : age;
    name->key_age = (size_t)age;
    return is_valid_name(name->text) ? ENTRY_USERS : ENTRY_DAMAGED;
}

int stored_name_open(struct request *req, const struct directory *directory, const char *stored,
                     struct name *name, struct spelling *spelling)
{
    const char *suffix;
    const ssize_t size = decode(stored, name, &suffix);
    int kind;

    if (size < SEAL_BYTES)
        return strcmp(stored, DIRECTORY_ID_NAME) == 0 || strcmp(stored, NEW_LINK_NAME) == 0
                   ? ENTRY_OWN
                   : ENTRY_STRAY;
    /* With anything else around that suffix, it is a sync tool's copy of such a file. */
    if (size == SEAL_BYTES && strstr(suffix, LONG_SUFFIX))
        return strcmp(suffix, LONG_SUFFIX) == 0 ? ENTRY_OWN : ENTRY_STRAY;
    kind = unseal_name(req, directory, stored, (size_t)size, name);
    if (kind != ENTRY_USERS)
        return kind;

    name->shown = name->text;
    name->stored = stored;
    name->sealed_length = strlen(name->text);
    memcpy(name->text + name->sealed_length, suffix, strlen(suffix) + 1);
    *spelling =
        (struct spelling){.id = get_le(name->sealed, SEAL_PREFIX_BYTES),
                          .is_long = name->long_size &&
                                     !needs_long_form(req, directory, name->long_size - SEAL_BYTES),
                          .suffix = suffix};
    return ENTRY_USERS;
}

/* An entry may have this name already, so a file that is right must stay where it is. */
int long_name_store(struct request *req, int dir_fd, const struct name *name)
{
    const struct byte_span rest = {name->sealed + SEAL_BYTES, name->long_size - SEAL_BYTES};
    const struct long_file file = long_file_of(name->stored);
    uint8_t found[MAX_PADDED];
    const ssize_t size = own_file_read(req, dir_fd, file.name, found, sizeof(found));
    struct account_scope extra, state;
    int fd, err;

    if (size < 0)
        return (int)size;
    if ((size_t)size == rest.size && memcmp(found, rest.data, rest.size) == 0)
        fd = backing_open(req, dir_fd, file.name, O_RDONLY | O_NONBLOCK, 0);
    else
        fd = own_file_write(req, dir_fd, file.name, rest);
    if (fd < 0)
        return fd;
    extra = account_enter(&req->span, FOR_HEADER);
    state = account_enter(&req->span, FOR_STATE);
    err = backing_sync(req, fd, false);
    backing_close(req, fd);
    account_leave(&req->span, state);
    account_leave(&req->span, extra);
    return err;
}

void long_name_drop(struct request *req, int dir_fd, const struct name *name)
{
    backing_unlink(req, dir_fd, long_file_of(name->stored).name, 0);
}
