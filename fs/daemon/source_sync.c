/*
 * Filesystems that are mounted inside the source are found in the mount table when the time comes.
 * A descriptor for each would keep it busy for as long as the daemon lives. Those that no request
 * has reached are left alone, since one of them may be a server that does not answer.
 */
#include "fs/daemon/source_sync.h"

#include <errno.h>
#include <libmount.h>
#include <string.h>
#include <unistd.h>

int source_sync_open(struct request *req, struct source_sync *source, const struct store *store,
                     struct error *error)
{
    if (store->read_only)
        return 0;
    source->root_fd = backing_reopen(req, store->source.root_fd, O_RDONLY);
    return source->root_fd < 0 ? fail_errno(error, source->root_fd, "source %s", store->source.path)
                               : 0;
}

static void sync_filesystem(struct request *req, struct source_sync *source, int open_fd,
                            const char *path)
{
    const int err = backing_syncfs(req, open_fd);

    if (err && !source->result)
        source->result = fail_errno(&source->error, err, "cannot sync %s", path);
}

/* The part of `path` that is below the directory `top`, or NULL. Both are canonical. */
static const char *part_below(const char *top, const char *path)
{
    const size_t length = strcmp(top, "/") == 0 ? 0 : strlen(top);

    if (strncmp(path, top, length) != 0 || path[length] != '/' || !path[length + 1])
        return NULL;
    return path + length + 1;
}

/*
 * It goes by the source's descriptor, because the source's own path may lead into our mount.
 * -EBADFD for a device or the like that is mounted by itself, and so has nothing to sync.
 */
static int open_inner_mount(struct request *req, int root_fd, const char *name, uint64_t id)
{
    struct backing_stat attr;
    const int err = backing_stat_reached(req, root_fd, name, &attr);

    if (err)
        return err;
    if (attr.mount_id != id)
        return -ESTALE;
    if (!S_ISDIR(attr.st.st_mode) && !S_ISREG(attr.st.st_mode))
        return -EBADFD;
    return backing_open(req, root_fd, name, O_RDONLY | O_NONBLOCK, 0);
}

/* Returns false if there may be one that it could not get at. */
static bool sync_inner_mounts(struct request *req, struct source_sync *source, const char *top)
{
    struct libmnt_table *table = mnt_new_table_from_file("/proc/self/mountinfo");
    struct libmnt_iter *position = mnt_new_iter(MNT_ITER_FORWARD);
    const bool is_listed = table && position;
    bool has_missed_one = false;

    for (struct libmnt_fs *mount; is_listed && mnt_table_next_fs(table, position, &mount) == 0;) {
        const char *path = mnt_fs_get_target(mount), *name = part_below(top, path);
        const uint64_t id = (uint64_t)mnt_fs_get_id(mount);
        int fd;

        if (!name || !backing_may_have_entered(req->backing, id))
            continue;
        fd = open_inner_mount(req, source->root_fd, name, id);
        if (fd >= 0)
            sync_filesystem(req, source, fd, path);
        else if (fd != -EBADFD)
            has_missed_one = true;
        backing_close(req, fd);
    }
    mnt_free_iter(position);
    mnt_unref_table(table);
    return is_listed && !has_missed_one;
}

int source_sync_run(struct request *req, struct source_sync *source, struct error *error)
{
    char top[PATH_MAX];

    if (source->root_fd < 0)
        return 0;
    backing_path(req, source->root_fd, top);
    /* sync() needs no way to a filesystem. It is the last resort, since it reports no failure. */
    if (!sync_inner_mounts(req, source, top))
        sync();
    sync_filesystem(req, source, source->root_fd, top);
    if (source->result)
        *error = source->error;
    return source->result;
}

void source_sync_close(struct request *req, struct source_sync *source)
{
    backing_close(req, source->root_fd);
    source->root_fd = -1;
}
