/*
 * The targets of symlinks. One that is too long lies in the state directory, since the link may
 * have names anywhere. It stays there when the link goes, since a copy may have made two of it.
 */
#include "fs/names/seal.h"

#include "fs/backing/identity.h"
#include "fs/backing/tree.h"

#include <assert.h>
#include <errno.h>

#define TARGETS_DIR     "targets"
#define MAX_SHORT_BYTES 615

static_assert(BASE32_LENGTH(SEAL_BYTES + MAX_SHORT_BYTES) < 1024, "XFS takes no longer target");

static int store_long_target(struct request *req, const struct source *source,
                             const char *reference, const uint8_t *ciphertext, size_t size)
{
    const struct identity callers = identity_assume(req, OWN_IDENTITY);
    const int dir_fd = tree_open_private_dir(req, source->state_fd, TARGETS_DIR, true);
    const int err =
        dir_fd < 0 ? dir_fd : tree_replace_file(req, dir_fd, reference, ciphertext, size, 0);

    backing_close(req, dir_fd);
    identity_assume(req, callers);
    return err;
}

int target_link(struct request *req, const struct source *source, const char *target, int dir_fd,
                const char *stored_name)
{
    const size_t size = strlen(target);
    char stored[BASE32_LENGTH(SEAL_BYTES + MAX_SHORT_BYTES) + 1];
    uint8_t sealed[SEAL_BYTES + PATH_MAX];
    int err;

    if (!source_hides_names(source))
        return backing_symlink(req, target, dir_fd, stored_name);
    err = size >= PATH_MAX
              ? -ENAMETOOLONG
              : seal_uniquely(req, source, TEXT_TARGET,
                              (struct byte_span){(const uint8_t *)target, size}, sealed);
    if (err)
        return err;
    base32_encode(stored, sealed, SEAL_BYTES + (size > MAX_SHORT_BYTES ? 0 : size));
    if (size > MAX_SHORT_BYTES)
        err = store_long_target(req, source, stored, sealed + SEAL_BYTES, size);
    return err ? err : backing_symlink(req, stored, dir_fd, stored_name);
}

ssize_t target_reveal(struct request *req, const struct source *source, const char *stored,
                      char target[PATH_MAX], size_t *key_age)
{
    uint8_t sealed[SEAL_BYTES + PATH_MAX - 1];
    ssize_t size = base32_decode(sealed, sizeof(sealed), stored) - SEAL_BYTES;
    int age;

    if (size < 0)
        return -EBADMSG;
    if (size == 0) {
        const int dir_fd = tree_open_private_dir(req, source->state_fd, TARGETS_DIR, false);

        size = dir_fd < 0 ? dir_fd
                          : tree_read_file(req, dir_fd, stored, sealed + SEAL_BYTES, PATH_MAX - 1);
        backing_close(req, dir_fd);
        if (size < 0)
            return size == -ENOENT || size == -EFBIG ? -EBADMSG : size;
    }
    age = unseal_text(req, source, TEXT_TARGET,
                      (struct byte_span){sealed, SEAL_BYTES + (size_t)size}, target);
    target[size] = '\0';
    if (key_age)
        *key_age = (size_t)age;
    return age < 0 ? age : size;
}

ssize_t target_read(struct request *req, const struct source *source, int link_fd,
                    char target[PATH_MAX], size_t *key_age)
{
    const ssize_t length = backing_readlink(req, link_fd, target, PATH_MAX);

    if (length < 0 || length == PATH_MAX)
        return length < 0 ? length : -ENAMETOOLONG;
    target[length] = '\0';
    if (key_age)
        *key_age = 0;
    return source_hides_names(source) ? target_reveal(req, source, target, target, key_age)
                                      : length;
}

off_t target_length(const struct source *source, off_t stored_length)
{
    return source_hides_names(source) && stored_length >= REFERENCE_LENGTH
               ? BASE32_BYTES(stored_length) - SEAL_BYTES
               : stored_length;
}

static int drop_if_old(struct request *req, void *source, int dir_fd, const char *reference)
{
    char target[PATH_MAX];
    size_t age;

    return target_reveal(req, source, reference, target, &age) > 0 && age > 0
               ? backing_unlink(req, dir_fd, reference, 0)
               : 0;
}

int targets_drop_old(struct request *req, const struct source *source)
{
    const int dir_fd = tree_open_private_dir(req, source->state_fd, TARGETS_DIR, false);
    const int err = dir_fd < 0 ? dir_fd : tree_each_name(req, dir_fd, drop_if_old, (void *)source);

    backing_close(req, dir_fd);
    return dir_fd == -ENOENT ? 0 : err;
}
