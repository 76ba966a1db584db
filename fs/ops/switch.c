#include "fs/ops/switch.h"

#include "fs/ops/caller.h"
#include "fs/ops/conversion.h"
#include "fs/ops/rotation.h"

#include <errno.h>

int switch_read(struct operation *op, const struct held *target, const struct format **format)
{
    struct backing_stat attr;
    int encrypts;

    if (S_ISREG(target->node->type))
        return node_stat(op->req, target->node, &attr, format);
    encrypts = S_ISDIR(target->node->type) ? policy_encrypts(op, target->fd) : -ENODATA;
    *format = policy_format(op, encrypts > 0);
    return encrypts < 0 ? encrypts : 0;
}

/* The owner's word holds for every file from now on, whatever has had its name before. */
static int set_directory(struct operation *op, const struct held *directory, enum policy policy)
{
    const int err = policy_write(op->req, &op->mount->store.source, directory->fd, policy);

    if (err)
        return err;
    vacancies_forget(&op->mount->vacancies, node_fingerprint(op->req->nodes, directory->node));
    return backing_sync_inode(op->req, directory->fd);
}

int switch_set(struct operation *op, const struct held *target, enum policy policy)
{
    const bool encrypt = policy == POLICY_ENCRYPT;
    struct backing_stat attr;
    const struct format *format;
    int err = node_stat(op->req, target->node, &attr, &format);

    if (err)
        return err;
    if (!caller_is(op, attr.st.st_uid))
        return -EPERM;
    if (policy == POLICY_PLAIN && source_requires_encryption(&op->mount->store.source))
        return -EPERM;
    if (S_ISDIR(attr.st.st_mode))
        return source_hides_names(&op->mount->store.source) ? 0 : set_directory(op, target, policy);
    /* A file has no default to return to, and removing an attribute must never decrypt. */
    if (!S_ISREG(attr.st.st_mode) || policy == POLICY_UNSET)
        return -EINVAL;
    /* Without the key, nothing could be in progress on an encrypted file. */
    if (encrypt && format_is_encrypted(format) && !op->mount->store.source.keyring)
        return 0;
    err = policy_note_choice(op, target, !encrypt);
    return err ? err : convert_node(op, target->node, policy_format(op, encrypt));
}

int switch_upgrade(struct operation *op, const struct held *target)
{
    const struct source *source = &op->mount->store.source;
    struct backing_stat attr;
    int err = node_stat(op->req, target->node, &attr, NULL);

    if (err)
        return err;
    if (!caller_is(op, attr.st.st_uid))
        return -EPERM;
    if (S_ISREG(attr.st.st_mode))
        err = convert_node(op, target->node, NULL);
    else
        err = S_ISDIR(attr.st.st_mode) && source_hides_names(source)
                  ? rotation_move_entries(op, target)
                  : -EINVAL;
    if (!err && source_hides_names(source) && source_has_old_keys(source)) {
        struct node_change change;

        err = node_begin_change(op->req, target->node, &change);
        if (err)
            return err;
        err = attributes_upgrade(op->req, source, target->fd);
        node_end_change(op->req, target->node, &change);
    }
    return err;
}
