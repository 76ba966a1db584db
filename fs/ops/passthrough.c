#include "fs/ops/passthrough.h"

#include "fs/ops/caller.h"
#include "fs/ops/policy.h"

#include <sys/ioctl.h>
#include <sys/param.h>

/* Needs node->lock. A file that the kernel refuses, as from overlayfs, is served as usual. */
static void hand_over(struct operation *op, struct node *node, struct file *file)
{
    const bool is_on_source = node->dev == op->req->nodes->root->dev;
    int fd = is_on_source && op->mount->was_refused_passthrough
                 ? -1
                 : file_begin_passthrough(op->req, file);
    int id;

    if (fd < 0)
        return;
    /* The kernel will write with the credentials that this thread has now. */
    caller_become_if_local(op);
    id = ioctl(op->mount->connection.fd, OPEN_BACKING_FILE, &(struct backing_map){.fd = fd});
    node->backing_id = MAX(id, 0);
    backing_close(op->req, fd);
    if (node->backing_id)
        return;
    if (is_on_source)
        op->mount->was_refused_passthrough = true;
    file_end_passthrough(op->req, file);
}

int passthrough_open(struct operation *op, struct node *node, struct file *file)
{
    bool is_allowed;
    int id;

    if (!op->mount->options.passthrough)
        return 0;
    /* The kernel would not sync what it writes by itself. */
    is_allowed = !op->mount->options.sync && file_format(file)->is_bare &&
                 policy_allows_passthrough(op, node, file);
    pthread_mutex_lock(&node->lock);
    if (node->handles++ == 0 && is_allowed)
        hand_over(op, node, file);
    id = node->backing_id;
    pthread_mutex_unlock(&node->lock);
    if (id)
        account_passed_through(&op->req->span);
    return id;
}

void passthrough_release(struct operation *op, struct node *node, struct file *file)
{
    if (!op->mount->options.passthrough)
        return;
    pthread_mutex_lock(&node->lock);
    if (--node->handles == 0 && node->backing_id) {
        ioctl(op->mount->connection.fd, CLOSE_BACKING_FILE, &node->backing_id);
        node->backing_id = 0;
        file_end_passthrough(op->req, file);
    }
    pthread_mutex_unlock(&node->lock);
}
