#include "fs/client/mounted.h"

#include "fs/interface.h"

#include <errno.h>
#include <linux/magic.h>
#include <string.h>
#include <sys/statfs.h>
#include <unistd.h>

struct walk {
    bool is_recursive;
    mounted_visitor *visit;
    void *context;
};

bool is_cipher(const char *name)
{
    return strcmp(name, "none") != 0;
}

static int ask_cipher(struct request *req, struct mounted_entry *entry)
{
    struct statfs filesystem;
    ssize_t size;

    if (fstatfs(entry->fd, &filesystem) != 0)
        return -errno;
    if (filesystem.f_type != FUSE_SUPER_MAGIC)
        return -EMEDIUMTYPE;
    size = backing_getxattr(req, entry->fd, SYSTEM_XATTR CIPHER_XATTR, entry->cipher,
                            sizeof(entry->cipher) - 1);
    if (size == -ENODATA || size == -EOPNOTSUPP)
        return -EMEDIUMTYPE;
    return size >= 0 ? 0 : (int)size;
}

static int read_version(struct request *req, struct mounted_entry *entry)
{
    char digit = '0';
    ssize_t size = backing_getxattr(req, entry->fd, SYSTEM_XATTR VERSION_XATTR, &digit, 1);

    entry->version = (unsigned)(digit - '0');
    if (size >= 0)
        size = backing_getxattr(req, entry->fd, SYSTEM_XATTR OLD_KEY_XATTR, &digit, 1);
    entry->has_old_key = digit == '1';
    return size >= 0 ? 0 : (int)size;
}

static int visit_found(struct request *req, void *context, const struct walk_entry *found)
{
    const struct walk *walk = context;
    struct mounted_entry entry = {.path = found->path,
                                  .fd = found->fd,
                                  .error = found->error,
                                  .st = found->st,
                                  .is_operand = found->depth == 0};

    if (!entry.error && !S_ISREG(entry.st.st_mode) && !S_ISDIR(entry.st.st_mode)) {
        if (!entry.is_operand)
            return 0;
        entry.error = -EBADFD;
    }
    if (!entry.error)
        entry.error = ask_cipher(req, &entry);
    if (!entry.error && is_cipher(entry.cipher))
        entry.error = read_version(req, &entry);
    walk->visit(req, walk->context, &entry);
    return entry.error || !walk->is_recursive ? WALK_SKIP : 0;
}

void mounted_walk(struct request *req, char *const *paths, bool is_recursive,
                  mounted_visitor *visit, void *context)
{
    struct walk walk = {is_recursive, visit, context};

    for (; *paths; paths++) {
        const char *path = *paths;
        int fd = open(path, O_PATH | O_CLOEXEC);
        int err = fd < 0 ? -errno : tree_walk(req, fd, path, visit_found, &walk);

        if (err)
            visit(req, context, &(struct mounted_entry){.path = path, .error = err});
        backing_close(req, fd);
    }
}

int mounted_check(const char *path)
{
    struct backing backing = BACKING_INITIALIZER;
    struct request req = {.backing = &backing};
    struct mounted_entry entry = {.fd = open(path, O_PATH | O_CLOEXEC)};
    int err = entry.fd < 0 ? -errno : ask_cipher(&req, &entry);

    backing_close(&req, entry.fd);
    return err;
}
