#include "fs/ops/passthrough.h"

#include "fs/mount/handshake.h"

#if HAS_NEWER_LIBFUSE

#include <sys/ioctl.h>

/*
 * fuse_passthrough_close() needs a request, and a handle can outlive the failed reply to its own.
 */
#define CLOSE_BACKING_FILE _IOW(229, 2, uint32_t)

/* Needs node->lock. A file that the kernel refuses, as from overlayfs, is served as usual. */
static void hand_over(fuse_req_t req, struct node *node, struct file *file)
{
    static atomic_bool was_refused;
    int fd = was_refused && node->dev == mount_of(req)->nodes.root->dev ? -1 : file_lend(file);

    if (fd < 0)
        return;
    node->backing_id = fuse_passthrough_open(req, fd);
    backing_close(fd);
    if (node->backing_id)
        return;
    was_refused = was_refused || node->dev == mount_of(req)->nodes.root->dev;
    file_take_back(file);
}

bool passthrough_open(fuse_req_t req, struct node *node, struct file *file,
                      struct fuse_file_info *info)
{
    if (!mount_of(req)->can_pass_through)
        return false;
    pthread_mutex_lock(&node->lock);
    if (node->handles++ == 0)
        hand_over(req, node, file);
    info->backing_id = node->backing_id;
    pthread_mutex_unlock(&node->lock);
    prof_span.tallies[TALLY_UNSEEN_OPENS] = info->backing_id != 0;
    return info->backing_id != 0;
}

void passthrough_release(struct mount *mount, struct node *node, struct file *file)
{
    if (!mount->can_pass_through)
        return;
    pthread_mutex_lock(&node->lock);
    if (--node->handles == 0 && node->backing_id) {
        ioctl(fuse_session_fd(mount->session), CLOSE_BACKING_FILE, &node->backing_id);
        node->backing_id = 0;
        file_take_back(file);
    }
    pthread_mutex_unlock(&node->lock);
}

#else

bool passthrough_open(fuse_req_t req, struct node *node, struct file *file,
                      struct fuse_file_info *info)
{
    return false;
}

void passthrough_release(struct mount *mount, struct node *node, struct file *file)
{
}

#endif
