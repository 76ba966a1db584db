#include "fs/ops/batch.h"

#include "fs/backing/tree.h"
#include "fs/interface.h"
#include "fs/ops/caller.h"
#include "fs/ops/policy.h"

#include <errno.h>

/* Replaces `place` by its child of that name. */
static int step_down(struct operation *op, struct held *place, const char *name, struct stat *attr)
{
    const bool is_ours = strcmp(name, op->mount->store.source.control_name) == 0;
    struct entry entry;
    int err =
        is_ours || is_dot_or_dotdot(name) || !*name ? -EINVAL : look_up(op, place, name, &entry);

    release(op->req, place);
    if (err)
        return err;
    *attr = entry.attr;
    err = hold(op->req, entry.node, place);
    forget_node(op->req, entry.node, 1);
    return err;
}

/* Returns the node, open as `*file`, or NULL if that path is to be left out. */
static struct node *open_member(struct operation *op, struct node *directory, const char *path,
                                struct file **file)
{
    char copy[PATH_MAX], *rest = copy;
    struct stat attr = {0};
    struct held place;
    struct node *node;
    int err = strlen(path) < sizeof(copy) ? hold_node(op->req, directory, &place) : -ENAMETOOLONG;

    if (!err)
        memcpy(copy, path, strlen(path) + 1);
    while (!err && rest)
        err = step_down(op, &place, strsep(&rest, "/"), &attr);
    if (err)
        return NULL;
    node = place.node;
    if (!S_ISREG(attr.st_mode) || attr.st_size > BATCH_FILE_BYTES || !caller_is(op, attr.st_uid) ||
        !backing_is_local(op->req->backing, node->dev) || node_open(op->req, node, true, file) != 0)
        node = NULL;
    release(op->req, &place);
    return node;
}

int batch_convert(struct operation *op, const struct held *directory)
{
    const char *value = op->in.data, *end = value + op->in.size;
    struct node *nodes[BATCH_FILES];
    struct file *files[BATCH_FILES];
    size_t count = 0;

    if (!op->in.size || end[-1] ||
        (*value != BATCH_ENCRYPT && *value != BATCH_DECRYPT && *value != BATCH_UPGRADE))
        return -EINVAL;
    /* The kernel has not checked that the caller may search the directories on the way. */
    if (!caller_is(op, op->mount->uid) ||
        (*value == BATCH_DECRYPT && source_requires_encryption(&op->mount->store.source)))
        return -EOPNOTSUPP;
    for (const char *path = value + 1; path < end && count < BATCH_FILES;
         path += strlen(path) + 1) {
        nodes[count] = open_member(op, directory->node, path, &files[count]);
        count += nodes[count] != NULL;
    }
    if (count)
        files_convert_together(
            op->req, files, count,
            *value == BATCH_UPGRADE ? NULL : policy_format(op, *value == BATCH_ENCRYPT));
    for (size_t i = 0; i < count; i++)
        node_close(op->req, nodes[i]);
    return 0;
}
