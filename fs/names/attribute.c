/*
 * Extended attributes. Only those of the namespace "user" are sealed, since the source has to
 * understand the others. One is stored under a digest of its name, and its value has both name and
 * value. During a rotation it may be there under two keys for a moment, and then the newer counts.
 */
#include "fs/names/seal.h"

#include "fs/backing/tree.h"

#include <errno.h>
#include <sys/param.h>
#include <sys/xattr.h>

#define USER_PREFIX "user."

struct digest {
    char name[sizeof(USER_PREFIX) + BASE32_LENGTH(SEAL_IV_BYTES)];
};

/* Its pointers lead into SCRATCH_ALIGNED. */
struct attribute {
    const char *name;
    struct byte_span value;
    size_t key_age;
};

static bool is_sealed(const struct source *source, const char *name)
{
    return source_hides_names(source) && strncmp(name, USER_PREFIX, strlen(USER_PREFIX)) == 0;
}

static int digest_of(struct request *req, const struct source *source, size_t age, const char *name,
                     struct digest *digest)
{
    const struct byte_span text = {(const uint8_t *)name, strlen(name)};
    uint8_t sealed[SEAL_BYTES + XATTR_NAME_MAX];
    const int err = text.size > XATTR_NAME_MAX ? -ERANGE
                    : text.size == strlen(USER_PREFIX)
                        ? -EINVAL
                        : seal_text(req, source, TEXT_ATTRIBUTE, age, 0, text, sealed);

    if (!err)
        base32_encode(stpcpy(digest->name, USER_PREFIX), sealed + SEAL_PREFIX_BYTES, SEAL_IV_BYTES);
    return err;
}

/* The kernel has checked the caller's right, and a listing needs none. */
static int load(struct request *req, const struct source *source, int fd, const char *stored_name,
                struct attribute *attribute)
{
    uint8_t *sealed = scratch(req, SCRATCH_STORED), *text = scratch(req, SCRATCH_ALIGNED);
    const ssize_t size = sealed && text
                             ? backing_get_own_xattr(req, fd, stored_name, sealed, XATTR_SIZE_MAX)
                             : -ENOMEM;
    const int age = size < 0 ? (int)size
                             : unseal_text(req, source, TEXT_ATTRIBUTE,
                                           (struct byte_span){sealed, (size_t)size}, text);
    const uint8_t *end = age < 0 ? NULL : text + (size - SEAL_BYTES);
    const uint8_t *nul = end ? memchr(text, '\0', (size_t)(end - text)) : NULL;
    struct digest digest;
    int err;

    if (!nul)
        return age < 0 ? age : -EBADMSG;
    *attribute =
        (struct attribute){(const char *)text, {nul + 1, (size_t)(end - nul - 1)}, (size_t)age};
    err = digest_of(req, source, attribute->key_age, attribute->name, &digest);
    return err || strcmp(digest.name, stored_name) == 0 ? err : -EBADMSG;
}

/* Returns the age of the newest key from `age` on under which it is stored, or -ENODATA. */
static int locate(struct request *req, const struct source *source, int fd, const char *name,
                  size_t age, struct digest *digest)
{
    for (; source->keyring && age < source->keyring->count; age++) {
        const int err = digest_of(req, source, age, name, digest);
        const ssize_t size = err ? err : backing_get_own_xattr(req, fd, digest->name, NULL, 0);

        if (size != -ENODATA)
            return size < 0 ? (int)size : (int)age;
    }
    return source->keyring ? -ENODATA : -ENOKEY;
}

ssize_t attribute_get(struct request *req, const struct source *source, int fd, const char *name,
                      void *value, size_t size)
{
    struct attribute attribute;
    struct digest digest;
    int err;

    if (!is_sealed(source, name))
        return backing_getxattr(req, fd, name, value, size);
    err = locate(req, source, fd, name, 0, &digest);
    if (err >= 0)
        err = load(req, source, fd, digest.name, &attribute);
    if (err || (size && attribute.value.size > size))
        return err ? err : -ERANGE;
    memcpy(value, attribute.value.data, MIN(size, attribute.value.size));
    return (ssize_t)attribute.value.size;
}

/* Returns how many it removed. The oldest goes first, so that a crash brings back no older value.
 */
static int remove_from(struct request *req, const struct source *source, int fd, const char *name,
                       size_t first_age)
{
    int removed = 0;

    for (size_t age = source->keyring->count; age-- > first_age;) {
        struct digest digest;
        int err = digest_of(req, source, age, name, &digest);

        if (!err)
            err = backing_removexattr(req, fd, digest.name);
        if (err && err != -ENODATA)
            return err;
        removed += !err;
    }
    return removed;
}

/* `attribute` must not lie in SCRATCH_STORED. */
static int store(struct request *req, const struct source *source, int fd,
                 const struct attribute *attribute, int flags)
{
    const size_t name_size = strlen(attribute->name) + 1, size = name_size + attribute->value.size;
    uint8_t *text = scratch(req, SCRATCH_STORED), *sealed = text ? text + size : NULL;
    struct digest digest;
    int err = text ? digest_of(req, source, 0, attribute->name, &digest) : -ENOMEM;

    if (err)
        return err;
    memcpy(mempcpy(text, attribute->name, name_size), attribute->value.data, attribute->value.size);
    err = seal_uniquely(req, source, TEXT_ATTRIBUTE, (struct byte_span){text, size}, sealed);
    return err ? err : backing_setxattr(req, fd, digest.name, sealed, SEAL_BYTES + size, flags);
}

int attribute_change(struct request *req, const struct source *source, int fd, const char *name,
                     struct byte_span value, int flags)
{
    struct digest digest;
    int old_age, result;

    if (!is_sealed(source, name))
        return value.data ? backing_setxattr(req, fd, name, value.data, value.size, flags)
                          : backing_removexattr(req, fd, name);
    old_age = locate(req, source, fd, name, 1, &digest);
    if (old_age < 0 && old_age != -ENODATA)
        return old_age;
    if (!value.data) {
        result = remove_from(req, source, fd, name, 0);
        return result ? MIN(result, 0) : -ENODATA;
    }
    if (old_age > 0 && (flags & XATTR_CREATE))
        return -EEXIST;
    result = store(req, source, fd, &(struct attribute){name, value, 0}, old_age > 0 ? 0 : flags);
    if (!result && old_age > 0)
        result = remove_from(req, source, fd, name, 1);
    return MIN(result, 0);
}

/* `attribute` is NULL for one that is not authentic. A negative result ends the visits. */
typedef int attribute_visitor(struct request *req, void *context, const char *stored_name,
                              const struct attribute *attribute);

/* Those that are not sealed are visited with their names alone. */
static int each_attribute(struct request *req, const struct source *source, int fd,
                          attribute_visitor *visit, void *context)
{
    char *names = (char *)scratch(req, SCRATCH_STAGING);
    const ssize_t size = names ? backing_listxattr(req, fd, names, XATTR_LIST_MAX) : -ENOMEM;
    int err = size == -EOPNOTSUPP ? 0 : (int)MIN(size, 0);

    for (ssize_t at = 0; !err && at < size; at += (ssize_t)strlen(names + at) + 1) {
        struct attribute attribute = {.name = names + at};

        err = is_sealed(source, names + at) ? load(req, source, fd, names + at, &attribute) : 0;
        if (!err || err == -EBADMSG)
            err = visit(req, context, names + at, err ? NULL : &attribute);
        else if (err == -ENODATA)
            err = 0;
    }
    return err;
}

struct inode {
    const struct source *source;
    int fd;
    char *names; /* for a listing, with `size` bytes so far */
    size_t size;
};

/* 1 if the attribute is also there under a newer key, or else 0. */
static int is_outdated(struct request *req, const struct inode *inode,
                       const struct attribute *attribute)
{
    struct digest digest;
    const int age =
        attribute->key_age ? locate(req, inode->source, inode->fd, attribute->name, 0, &digest) : 0;

    return age == -ENODATA ? 1 : age < 0 ? age : (size_t)age < attribute->key_age;
}

static int list_one(struct request *req, void *context, const char *stored_name,
                    const struct attribute *attribute)
{
    struct inode *inode = context;
    const int is_left_out = attribute ? is_outdated(req, inode, attribute) : 1;
    const size_t size = is_left_out ? 0 : strlen(attribute->name) + 1;

    if (is_left_out || inode->size + size > XATTR_LIST_MAX)
        return is_left_out ? MIN(is_left_out, 0) : -E2BIG;
    memcpy(inode->names + inode->size, attribute->name, size);
    inode->size += size;
    return 0;
}

ssize_t attribute_list(struct request *req, const struct source *source, int fd,
                       char names[XATTR_LIST_MAX])
{
    struct inode inode = {source, fd, names, 0};
    int err;

    if (!source_hides_names(source))
        return backing_listxattr(req, fd, names, XATTR_LIST_MAX);
    err = each_attribute(req, source, fd, list_one, &inode);
    return err ? err : (ssize_t)inode.size;
}

static int count_one(struct request *req, void *context, const char *stored_name,
                     const struct attribute *attribute)
{
    struct attribute_counts *counts = context;

    counts->old += attribute && attribute->key_age;
    /* Desktops and sync tools put attributes of their own on files, as they put files about. */
    counts->damaged +=
        !attribute && base32_decode((uint8_t[SEAL_IV_BYTES]){0}, SEAL_IV_BYTES,
                                    stored_name + strlen(USER_PREFIX)) == SEAL_IV_BYTES;
    return 0;
}

int attributes_count(struct request *req, const struct source *source, int fd,
                     struct attribute_counts *counts)
{
    *counts = (struct attribute_counts){0};
    return source_hides_names(source) ? each_attribute(req, source, fd, count_one, counts) : 0;
}

static int upgrade_one(struct request *req, void *context, const char *stored_name,
                       const struct attribute *attribute)
{
    const struct inode *inode = context;
    int err;

    if (!attribute || !attribute->key_age)
        return 0;
    err = is_outdated(req, inode, attribute);
    if (err == 0)
        err = store(req, inode->source, inode->fd, attribute, 0);
    return err < 0 ? err : backing_removexattr(req, inode->fd, stored_name);
}

int attributes_upgrade(struct request *req, const struct source *source, int fd)
{
    struct attribute_counts counts;
    mode_t mode;
    int err = attributes_count(req, source, fd, &counts);

    if (err || !counts.old)
        return err;
    mode = tree_open_up(req, fd);
    err = each_attribute(req, source, fd, upgrade_one, &(struct inode){.source = source, .fd = fd});
    tree_close_up(req, fd, mode);
    return err;
}
