#include "fs/ops/conversion.h"

#include "fs/ops/page_cache.h"

int convert_node(struct operation *op, struct node *node, const struct format *format)
{
    struct request *req = op->req;
    struct backing_stat before;
    struct file *file;
    int err = node_open(req, node, true, &file);

    if (err)
        return err;
    err = file_stat(req, file, &before);
    if (!err) {
        err = format ? file_convert(req, file, format, request_is_abandoned)
                     : file_upgrade(req, file, UINT64_MAX, request_is_abandoned);
        conversion_tell_kernel(op, node, file, before.st.st_mtime);
    }
    node_close(req, node);
    return err;
}

void conversion_tell_kernel(struct operation *op, struct node *node, struct file *file,
                            time_t mtime_before)
{
    struct backing_stat after;

    if (file_stat(op->req, file, &after) != 0 || after.st.st_mtime <= mtime_before)
        return;
    node->mtime_lead_s += (uint16_t)(after.st.st_mtime - mtime_before);
    page_cache_expire_attributes(op, (uintptr_t)node);
}

bool conversion_overrules_mtime(struct operation *op, const struct held *target)
{
    const struct timespec sent = op->in.change.times[1];
    struct node *node = target->node;
    struct backing_stat attr;

    if (!node->mtime_lead_s || op->mount->options.cache != CACHE_WRITEBACK ||
        !(op->in.change.fields & FATTR_MTIME))
        return false;
    if (op->in.change.fields == (FATTR_MTIME | FATTR_CTIME) &&
        backing_stat(op->req, target->fd, "", &attr) == 0 &&
        attr.st.st_mtime - node->mtime_lead_s == sent.tv_sec)
        return true;
    node->mtime_lead_s = 0;
    return false;
}
