/*
 * Extended attributes. Only those of the namespace "user" are sealed, since the source has to
 * understand the others. One is stored under a random name, and its value has both name and value.
 * So finding one takes reading them all, but a new key replaces it in one step and with no more
 * room.
 */
#include "fs/names/seal.h"

#include "crypto/secret.h"
#include "fs/backing/tree.h"

#include <errno.h>
#include <sys/param.h>
#include <sys/xattr.h>

#define USER_PREFIX  "user."
#define RANDOM_BYTES 10

struct stored_name {
    char text[sizeof(USER_PREFIX) + BASE32_LENGTH(RANDOM_BYTES)];
};

struct attribute {
    const char *stored_name;
    const char *name;       /* NULL if it looks sealed and is not authentic */
    struct byte_span value; /* of a sealed one, in SCRATCH_ALIGNED */
    size_t key_age;
};

/* An inode whose attributes are gone through. */
struct visit {
    const struct source *source;
    int fd;
    size_t stored_list_size;
    void *context;
};

/* Other than 0 ends the visits, and becomes their result. */
typedef int attribute_visitor(struct request *req, const struct visit *visit,
                              const struct attribute *attribute);

static bool is_sealed(const struct source *source, const char *name)
{
    return source_hides_names(source) && strncmp(name, USER_PREFIX, strlen(USER_PREFIX)) == 0;
}

/* The kernel has checked the caller's right, and a listing needs none. */
static int load(struct request *req, const struct visit *visit, struct attribute *attribute)
{
    uint8_t *sealed = scratch(req, SCRATCH_STORED), *text = scratch(req, SCRATCH_ALIGNED);
    const ssize_t size =
        sealed && text
            ? backing_get_own_xattr(req, visit->fd, attribute->stored_name, sealed, XATTR_SIZE_MAX)
            : -ENOMEM;
    const int age = size < 0 ? (int)size
                             : unseal_text(req, visit->source, TEXT_ATTRIBUTE,
                                           (struct byte_span){sealed, (size_t)size}, text);
    const uint8_t *nul = age < 0 ? NULL : memchr(text, '\0', (size_t)size - SEAL_BYTES);

    attribute->name =
        nul && is_sealed(visit->source, (const char *)text) ? (const char *)text : NULL;
    if (attribute->name) {
        attribute->value =
            (struct byte_span){nul + 1, (size_t)(text + size - nul) - SEAL_BYTES - 1};
        attribute->key_age = (size_t)age;
    }
    return age == -EBADMSG ? 0 : MIN(age, 0);
}

/* It passes over what desktops and sync tools have put there. */
static int each_attribute(struct request *req, struct visit *visit, attribute_visitor *visitor)
{
    char *names = (char *)scratch(req, SCRATCH_STAGING);
    const ssize_t size = names ? backing_listxattr(req, visit->fd, names, XATTR_LIST_MAX) : -ENOMEM;
    int result = size == -EOPNOTSUPP ? 0 : (int)MIN(size, 0);

    visit->stored_list_size = (size_t)MAX(size, 0);
    for (ssize_t at = 0; !result && at < size; at += (ssize_t)strlen(names + at) + 1) {
        struct attribute attribute = {.stored_name = names + at, .name = names + at};
        uint8_t random[RANDOM_BYTES];

        if (is_sealed(visit->source, attribute.name)) {
            if (base32_decode(random, sizeof(random), attribute.name + strlen(USER_PREFIX)) !=
                RANDOM_BYTES)
                continue;
            result = load(req, visit, &attribute);
        }
        result = result == -ENODATA ? 0 : result ? result : visitor(req, visit, &attribute);
    }
    return result;
}

static int match(struct request *req, const struct visit *visit, const struct attribute *attribute)
{
    struct attribute *wanted = visit->context;

    if (!attribute->name || strcmp(attribute->name, wanted->name) != 0)
        return 0;
    wanted->stored_name = attribute->stored_name;
    wanted->value = attribute->value;
    return 1;
}

/* Fills the attribute in visit->context, which has a name. -ENODATA if there is no such one. */
static int find(struct request *req, struct visit *visit)
{
    const struct attribute *wanted = visit->context;
    const int result = !visit->source->keyring                  ? -ENOKEY
                       : strcmp(wanted->name, USER_PREFIX) == 0 ? -EINVAL
                                                                : each_attribute(req, visit, match);

    return result ? MIN(result, 0) : -ENODATA;
}

ssize_t attribute_get(struct request *req, const struct source *source, int fd, const char *name,
                      void *value, size_t size)
{
    struct attribute found = {.name = name};
    int err;

    if (!is_sealed(source, name))
        return backing_getxattr(req, fd, name, value, size);
    err = find(req, &(struct visit){source, fd, 0, &found});
    if (err || (size && found.value.size > size))
        return err ? err : -ERANGE;
    if (size && found.value.data)
        memcpy(value, found.value.data, found.value.size);
    return (ssize_t)found.value.size;
}

static int store(struct request *req, const struct visit *visit, const struct attribute *attribute)
{
    const size_t name_size = strlen(attribute->name) + 1, size = name_size + attribute->value.size;
    uint8_t *text = scratch(req, SCRATCH_STORED);
    int err;

    if (!text)
        return -ENOMEM;
    memcpy(mempcpy(text, attribute->name, name_size), attribute->value.data, attribute->value.size);
    err = seal_uniquely(req, visit->source, TEXT_ATTRIBUTE, (struct byte_span){text, size},
                        text + size);
    return err ? err
               : backing_setxattr(req, visit->fd, attribute->stored_name, text + size,
                                  SEAL_BYTES + size, 0);
}

/* A list that the kernel refuses to give would take every attribute with it. */
static int draw_name(const struct visit *visit, struct stored_name *name)
{
    uint8_t random[RANDOM_BYTES];
    const int err = visit->stored_list_size + sizeof(name->text) > XATTR_LIST_MAX / 2
                        ? -ENOSPC
                        : random_bytes(random, sizeof(random));

    if (!err)
        base32_encode(stpcpy(name->text, USER_PREFIX), random, sizeof(random));
    return err;
}

int attribute_change(struct request *req, const struct source *source, int fd, const char *name,
                     struct byte_span value, int flags)
{
    struct attribute attribute = {.name = name};
    struct visit visit = {source, fd, 0, &attribute};
    struct stored_name drawn;
    int err;

    if (!is_sealed(source, name))
        return value.data ? backing_setxattr(req, fd, name, value.data, value.size, flags)
                          : backing_removexattr(req, fd, name);
    err = find(req, &visit);
    if (!err && (flags & XATTR_CREATE))
        return -EEXIST;
    if (err == -ENODATA && value.data && !(flags & XATTR_REPLACE)) {
        attribute.stored_name = drawn.text;
        err = draw_name(&visit, &drawn);
    }
    if (err)
        return err;
    attribute.value = value;
    return value.data ? store(req, &visit, &attribute)
                      : backing_removexattr(req, fd, attribute.stored_name);
}

struct list {
    char *names;
    size_t size;
};

static int list_one(struct request *req, const struct visit *visit,
                    const struct attribute *attribute)
{
    struct list *list = visit->context;
    const size_t size = attribute->name ? strlen(attribute->name) + 1 : 0;

    if (!size || list->size + size > XATTR_LIST_MAX)
        return size ? -E2BIG : 0;
    memcpy(list->names + list->size, attribute->name, size);
    list->size += size;
    return 0;
}

ssize_t attribute_list(struct request *req, const struct source *source, int fd,
                       char names[XATTR_LIST_MAX])
{
    struct list list = {names, 0};
    int err;

    if (!source_hides_names(source))
        return backing_listxattr(req, fd, names, XATTR_LIST_MAX);
    err = each_attribute(req, &(struct visit){source, fd, 0, &list}, list_one);
    return err ? err : (ssize_t)list.size;
}

static int count_one(struct request *req, const struct visit *visit,
                     const struct attribute *attribute)
{
    struct attribute_counts *counts = visit->context;

    counts->oldest_key_age = MAX(counts->oldest_key_age, attribute->key_age);
    counts->damaged += !attribute->name;
    return 0;
}

int attributes_count(struct request *req, const struct source *source, int fd,
                     struct attribute_counts *counts)
{
    *counts = (struct attribute_counts){0};
    return source_hides_names(source)
               ? each_attribute(req, &(struct visit){source, fd, 0, counts}, count_one)
               : 0;
}

static int upgrade_one(struct request *req, const struct visit *visit,
                       const struct attribute *attribute)
{
    const mode_t mode = attribute->key_age ? tree_open_up(req, visit->fd) : 0;
    const int err = attribute->key_age ? store(req, visit, attribute) : 0;

    tree_close_up(req, visit->fd, mode);
    return err;
}

int attributes_upgrade(struct request *req, const struct source *source, int fd)
{
    return each_attribute(req, &(struct visit){source, fd, 0, NULL}, upgrade_one);
}
