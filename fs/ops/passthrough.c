#include "fs/ops/passthrough.h"

#include "fs/handshake/handshake.h"
#include "fs/ops/caller.h"
#include "fs/ops/policy.h"

#if HAS_NEWER_LIBFUSE

#include <sys/ioctl.h>

/* fuse_passthrough_close() needs a request, and a handle can outlive its failed reply. */
#define CLOSE_BACKING_FILE _IOW(229, 2, uint32_t)

/* Needs node->lock. A file that the kernel refuses, as from overlayfs, is served as usual. */
static void hand_over(struct request *req, struct node *node, struct file *file)
{
    const bool is_on_source = node->dev == req->nodes->root->dev;
    int fd = is_on_source && req->mount->was_refused_passthrough ? -1 : file_lend(req, file);

    if (fd < 0)
        return;
    /* The kernel will write with the credentials that this thread has now. */
    caller_become_if_local(req);
    node->backing_id = fuse_passthrough_open(req->fuse, fd);
    backing_close(req, fd);
    if (node->backing_id)
        return;
    if (is_on_source)
        req->mount->was_refused_passthrough = true;
    file_take_back(req, file);
}

bool passthrough_open(struct request *req, struct node *node, struct file *file,
                      struct fuse_file_info *info)
{
    bool is_allowed;

    if (!req->mount->can_pass_through)
        return false;
    /* The kernel would not sync what it writes by itself. */
    is_allowed = !req->mount->options.sync && file_format(file)->is_bare &&
                 policy_allows_passthrough(req, node, file);
    pthread_mutex_lock(&node->lock);
    if (node->handles++ == 0 && is_allowed)
        hand_over(req, node, file);
    info->backing_id = node->backing_id;
    pthread_mutex_unlock(&node->lock);
    if (info->backing_id)
        account_passed_through(&req->span);
    return info->backing_id != 0;
}

void passthrough_release(struct request *req, struct node *node, struct file *file)
{
    if (!req->mount->can_pass_through)
        return;
    pthread_mutex_lock(&node->lock);
    if (--node->handles == 0 && node->backing_id) {
        ioctl(fuse_session_fd(req->mount->session), CLOSE_BACKING_FILE, &node->backing_id);
        node->backing_id = 0;
        file_take_back(req, file);
    }
    pthread_mutex_unlock(&node->lock);
}

#else

bool passthrough_open(struct request *req, struct node *node, struct file *file,
                      struct fuse_file_info *info)
{
    return false;
}

void passthrough_release(struct request *req, struct node *node, struct file *file)
{
}

#endif
