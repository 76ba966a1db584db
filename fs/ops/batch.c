#include "fs/ops/batch.h"

#include "fs/interface.h"
#include "fs/ops/caller.h"
#include "fs/ops/conversion.h"
#include "fs/ops/policy.h"

#include <errno.h>
#include <string.h>

struct member {
    struct node *node;
    struct file *file;
    time_t mtime;
};

/* Only on the source's own filesystem is a file's number in the mount the one that it has there. */
static struct node *find_node(struct operation *op, uint64_t number)
{
    const dev_t device = op->req->nodes->root->dev;
    ino_t shown = number;

    if (!backing_is_local(op->req->backing, device) ||
        inode_number_map(&op->mount->numbers, device, &shown) != 0 || shown != number)
        return NULL;
    return node_find_file(op->req->nodes, device, number);
}

/* Returns false if that file is to be left out. */
static bool open_member(struct operation *op, uint64_t number, struct member *member)
{
    struct node *node = find_node(op, number);
    struct backing_stat attr = {0};
    bool is_open;

    if (!node)
        return false;
    is_open = node_stat(op->req, node, &attr, NULL) == 0 && attr.st.st_size <= BATCH_FILE_BYTES &&
              caller_is(op, attr.st.st_uid) && node_open(op->req, node, true, &member->file) == 0;
    member->node = node;
    member->mtime = attr.st.st_mtime;
    node_unref(op->req, node, 1);
    return is_open;
}

/* A file comes once for each of its hard links. */
static bool is_member(const struct member *members, size_t count, uint64_t number)
{
    for (size_t i = 0; i < count; i++)
        if (members[i].node->ino == number)
            return true;
    return false;
}

int batch_convert(struct operation *op)
{
    const char *value = op->in.data;
    struct member members[BATCH_FILES];
    struct file *files[BATCH_FILES];
    size_t count = 0;

    if (op->in.size % sizeof(uint64_t) != 1 ||
        (*value != BATCH_ENCRYPT && *value != BATCH_DECRYPT && *value != BATCH_UPGRADE))
        return -EINVAL;
    /* The kernel has not checked that the caller may reach these files. */
    if (!caller_is(op, op->mount->uid) ||
        (*value == BATCH_DECRYPT && source_requires_encryption(&op->mount->store.source)))
        return -EOPNOTSUPP;
    for (size_t at = 1; at < op->in.size && count < BATCH_FILES; at += sizeof(uint64_t)) {
        uint64_t number;

        memcpy(&number, value + at, sizeof(number));
        if (!is_member(members, count, number) && open_member(op, number, &members[count])) {
            files[count] = members[count].file;
            count++;
        }
    }
    if (count)
        files_convert_together(
            op->req, files, count,
            *value == BATCH_UPGRADE ? NULL : policy_format(op, *value == BATCH_ENCRYPT));
    for (size_t i = 0; i < count; i++) {
        conversion_tell_kernel(op, members[i].node, members[i].file, members[i].mtime);
        node_close(op->req, members[i].node);
    }
    return 0;
}
