/*
 * The targets of symlinks. One that is too long lies in a file in the state directory, since the
 * link may have names anywhere.
 *
 * A copy of the source can have two links with one such file, as cp -r makes of a hard link. So the
 * file says which inode it was made for, and only that inode takes it along when it goes. In a copy
 * none does, and measfs fsck --repair deletes the files that are left over.
 */
#include "fs/names/seal.h"

#include "fs/backing/data.h"
#include "fs/backing/identity.h"
#include "fs/backing/tree.h"

#include <assert.h>
#include <errno.h>

#define LINK_XATTR      "user.measfs.link"
#define MAX_SHORT_BYTES 615

static_assert(BASE32_LENGTH(SEAL_BYTES + MAX_SHORT_BYTES) < 1024, "XFS takes no longer target");

/* The value of LINK_XATTR. */
struct link_identity {
    uint8_t inode[8];
    uint8_t birth_ns[8];
};

static struct link_identity identity_of(const struct backing_stat *link)
{
    struct link_identity identity;

    put_le(identity.inode, link->st.st_ino, sizeof(identity.inode));
    put_le(identity.birth_ns, (uint64_t)link->birth_ns, sizeof(identity.birth_ns));
    return identity;
}

/* If this fails, the file only outlasts its link. */
static void bind_to_link(struct request *req, int targets_fd, const char *reference, int dir_fd,
                         const char *stored_name)
{
    const int fd = backing_open(req, targets_fd, reference, O_PATH, 0);
    struct link_identity identity;
    struct backing_stat link;

    if (fd >= 0 && backing_stat(req, dir_fd, stored_name, &link) == 0) {
        identity = identity_of(&link);
        backing_set_own_xattr(req, fd, LINK_XATTR, &identity, sizeof(identity));
    }
    backing_close(req, fd);
}

static bool is_bound_to(struct request *req, int targets_fd, const char *reference, int link_fd)
{
    const int fd = backing_open(req, targets_fd, reference, O_PATH, 0);
    struct link_identity bound, identity;
    const ssize_t size = fd < 0 ? fd : backing_getxattr(req, fd, LINK_XATTR, &bound, sizeof(bound));
    struct backing_stat link;

    backing_close(req, fd);
    if (size != sizeof(bound) || backing_stat(req, link_fd, "", &link) != 0)
        return false;
    identity = identity_of(&link);
    return memcmp(&bound, &identity, sizeof(bound)) == 0;
}

/*
 * The directory is the daemon's, but the file belongs to the caller and takes the caller's
 * space.
 */
static int link_long_target(struct request *req, const struct source *source, const char *reference,
                            struct byte_span ciphertext, int dir_fd, const char *stored_name)
{
    const struct identity callers = identity_assume(req, OWN_IDENTITY);
    const int targets_fd = tree_open_private_dir(req, source->state_fd, TARGETS_DIR, true);
    int err;

    identity_assume(req, callers);
    if (targets_fd < 0)
        return targets_fd;
    err = tree_replace_file(req, targets_fd, reference, ciphertext.data, ciphertext.size, 0);
    if (!err)
        err = backing_symlink(req, reference, dir_fd, stored_name);
    if (err)
        backing_unlink(req, targets_fd, reference, 0);
    else
        bind_to_link(req, targets_fd, reference, dir_fd, stored_name);
    backing_close(req, targets_fd);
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
    if (size >= PATH_MAX)
        return -ENAMETOOLONG;
    err = seal_uniquely(req, source, TEXT_TARGET, (struct byte_span){(const uint8_t *)target, size},
                        sealed);
    if (err)
        return err;
    base32_encode(stored, sealed, SEAL_BYTES + (size > MAX_SHORT_BYTES ? 0 : size));
    if (size <= MAX_SHORT_BYTES)
        return backing_symlink(req, stored, dir_fd, stored_name);
    return link_long_target(req, source, stored, (struct byte_span){sealed + SEAL_BYTES, size},
                            dir_fd, stored_name);
}

bool target_is_long(const struct source *source, off_t stored_length)
{
    return source_hides_names(source) && stored_length == REFERENCE_LENGTH;
}

void target_release(struct request *req, const struct directory *directory, int link_fd)
{
    char reference[REFERENCE_LENGTH + 1];
    int targets_fd;

    if (backing_readlink(req, link_fd, reference, sizeof(reference)) != REFERENCE_LENGTH)
        return;
    reference[REFERENCE_LENGTH] = '\0';
    if (strchr(reference, '/'))
        return;
    targets_fd = tree_open_private_dir(req, directory->source->state_fd, TARGETS_DIR, false);
    /* Without the sync, a power cut could bring the link back and not its target. */
    if (targets_fd >= 0 && is_bound_to(req, targets_fd, reference, link_fd) &&
        backing_sync_inode(req, directory->fd) == 0)
        backing_unlink(req, targets_fd, reference, 0);
    backing_close(req, targets_fd);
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
    return tree_each_private_name(req, source->state_fd, TARGETS_DIR, drop_if_old, (void *)source);
}
