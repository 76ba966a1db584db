/*
 * Opens nodes by the names under which they were seen, one step at a time and never through a
 * symlink, and checks that each step led to the expected inode.
 */
#include "fs/inode/node.h"

#include <errno.h>
#include <stdio.h>

/* Needs the table's lock and a descriptor. */
static int use(struct node_table *table, struct node *node)
{
    node_leave_idle_list(table, node);
    node->fd_users++;
    node->refs++;
    return node->fd;
}

static int take_fd(struct node_table *table, struct node *node)
{
    int fd = node->fd;

    node_leave_idle_list(table, node);
    node->fd = -1;
    return fd;
}

void node_release(struct request *req, struct node *node)
{
    struct node_table *table = req->nodes;
    int unwanted = -1;
    bool is_last;

    pthread_mutex_lock(&table->lock);
    if (--node->fd_users == 0 && node->sheds_fd) {
        unwanted = take_fd(table, node);
    } else if (node->fd_users == 0 && !node->is_deleted && node != table->root) {
        TAILQ_INSERT_TAIL(&table->idle, node, idle_link);
        node->is_idle = true;
        if (++table->idle_count > table->max_idle)
            unwanted = take_fd(table, TAILQ_FIRST(&table->idle));
    }
    is_last = node->refs == 1;
    if (!is_last)
        node->refs--;
    pthread_mutex_unlock(&table->lock);
    backing_close(req, unwanted);
    if (is_last)
        node_unref(req, node, 1);
}

int node_stat_child(struct request *req, int dir_fd, const char *name, struct backing_stat *attr)
{
    int err = backing_stat_reached(req, dir_fd, name, attr);

    return err == -ELOOP ? backing_stat(req, req->nodes->covered_fd, "", attr) : err;
}

/* Returns -ESTALE if the name no longer leads to the node. */
static int open_by_name(struct request *req, struct node *node, int dir_fd, const char *name)
{
    struct node_table *table = req->nodes;
    struct backing_stat attr;
    int fd = backing_open(req, dir_fd, name, O_PATH, 0);
    int err = fd < 0 ? fd : backing_stat_reached(req, fd, "", &attr);

    if (err == -ELOOP) {
        backing_close(req, fd);
        fd = backing_reopen(req, table->covered_fd, O_PATH);
        err = fd < 0 ? fd : backing_stat(req, fd, "", &attr);
    }
    if (!err) {
        pthread_mutex_lock(&table->lock);
        err = node_matches(node, &attr) ? 0 : -ESTALE;
        pthread_mutex_unlock(&table->lock);
    }
    if (!err)
        return fd;
    backing_close(req, fd);
    return err == -ENOENT ? -ESTALE : err;
}

/* Returns -EAGAIN if the file was closed meanwhile. */
static int open_by_file(struct request *req, struct node *node)
{
    int fd;

    pthread_mutex_lock(&node->lock);
    fd = node->file ? file_path_fd(req, node->file) : -EAGAIN;
    pthread_mutex_unlock(&node->lock);
    return fd;
}

/* Acquires the node with the new `fd`, or with the one that another thread has given it. */
static int install(struct request *req, struct node *node, int fd)
{
    struct node_table *table = req->nodes;
    int result = fd;

    pthread_mutex_lock(&table->lock);
    if (node->fd < 0 && fd >= 0) {
        node->fd = fd;
        fd = -1;
    }
    if (node->fd >= 0)
        result = use(table, node);
    pthread_mutex_unlock(&table->lock);
    backing_close(req, fd);
    return result;
}

/*
 * Acquires a referenced node that is open or whose parent has a descriptor. Called with the
 * table's lock, which it drops. Returns -EAGAIN after ruling out one way to the node.
 */
static int open_step(struct request *req, struct node *node)
{
    struct node_table *table = req->nodes;
    char name[PATH_MAX]; /* some sources take names past NAME_MAX */
    struct node *parent;
    int fd;

    if (node->opens || !node->names) {
        pthread_mutex_unlock(&table->lock);
        return install(req, node, open_by_file(req, node));
    }
    parent = node->names->parent;
    snprintf(name, sizeof(name), "%s", node->names->text);
    fd = use(table, parent);
    pthread_mutex_unlock(&table->lock);

    fd = install(req, node, open_by_name(req, node, fd, name));
    if (fd == -ESTALE)
        node_remove_name(req, node, parent, name);
    node_release(req, parent);
    return fd == -ESTALE ? -EAGAIN : fd;
}

/* The node nearest to `node` that can be opened now, or NULL. Needs the table's lock. */
static struct node *next_step(struct node *node)
{
    while (!node->opens && node->names && node->names->parent->fd < 0)
        node = node->names->parent;
    return node->opens || node->names ? node : NULL;
}

/* Puts first a name whose directory can be reached, if there is one. Needs the table's lock. */
static void prefer_reachable_name(struct node *node)
{
    for (struct node_name **link = &node->names; *link; link = &(*link)->next) {
        struct node_name *name = *link;

        if (name->parent->fd >= 0 || next_step(name->parent)) {
            *link = name->next;
            name->next = node->names;
            node->names = name;
            return;
        }
    }
}

int node_acquire(struct request *req, struct node *node)
{
    struct node_table *table = req->nodes;
    struct node *held = NULL; /* the last step, so that progress is not evicted */
    int fd;

    for (;;) {
        struct node *step;

        pthread_mutex_lock(&table->lock);
        if (node->fd < 0)
            prefer_reachable_name(node);
        step = node->fd < 0 ? next_step(node) : NULL;
        if (!step) {
            fd = node->fd >= 0 ? use(table, node) : -ESTALE;
            pthread_mutex_unlock(&table->lock);
            break;
        }
        step->refs++;
        fd = open_step(req, step);
        node_unref(req, step, 1);
        if (fd == -EAGAIN)
            continue;
        if (fd < 0 || step == node)
            break;
        if (held)
            node_release(req, held);
        held = step;
    }
    if (held)
        node_release(req, held);
    return fd;
}
