/* Extended attributes: the source's own, and those through which measfs is asked and told. */
#include "base/text.h"
#include "fs/interface.h"
#include "fs/keys/unlock.h"
#include "fs/ops/batch.h"
#include "fs/ops/caller.h"
#include "fs/ops/durability.h"
#include "fs/ops/keys.h"
#include "fs/ops/ops.h"
#include "fs/ops/rotation.h"
#include "fs/ops/set_id.h"
#include "fs/ops/switch.h"

#include <errno.h>
#include <string.h>
#include <sys/param.h>

#define ACCESS_ACL_XATTR "system.posix_acl_access"
#define LABEL_XATTR      "security.selinux"
#define ACL_XATTR_PREFIX "system.posix_acl_"

static bool has_prefix(const char *name, const char *prefix)
{
    return strncmp(name, prefix, strlen(prefix)) == 0;
}

static bool is_own(const char *name, const char *short_name)
{
    if (has_prefix(name, USER_XATTR))
        return strcmp(name + strlen(USER_XATTR), short_name) == 0;
    return has_prefix(name, SYSTEM_XATTR) && strcmp(name + strlen(SYSTEM_XATTR), short_name) == 0;
}

/* These are never listed, so that no copying program carries them along. */
static bool is_reserved(struct operation *op, const char *name)
{
    return is_own(name, SWITCH_XATTR) || is_own(name, CIPHER_XATTR) || is_own(name, KEY_XATTR) ||
           is_own(name, VERSION_XATTR) || strcmp(name, SYSTEM_XATTR BATCH_XATTR) == 0 ||
           strcmp(name, SYSTEM_XATTR OLD_KEY_XATTR) == 0 ||
           strcmp(name, op->mount->store.source.policy_xattr) == 0;
}

/* A request of size 0 asks how much there is. */
static int reply_value(struct operation *op, const void *value, ssize_t length)
{
    if (length < 0 || op->in.size)
        return reply_data(&op->out, value, length > (ssize_t)op->in.size ? -ERANGE : length);
    reply_append(&op->out, &(struct fuse_getxattr_out){.size = (uint32_t)length},
                 sizeof(struct fuse_getxattr_out));
    return 0;
}

static ssize_t get_old_key(struct operation *op, const struct held *target, char *value)
{
    const int is_due =
        rotation_is_due(op->req, target->fd, &(struct stat){.st_mode = target->node->type});

    *value = is_due ? '1' : '0';
    if (!source_has_old_keys(&op->mount->store.source))
        *value = '-';
    return is_due < 0 ? is_due : 1;
}

static ssize_t describe_key(struct operation *op, char note[KEY_NOTE_BYTES])
{
    const struct source *source = &op->mount->store.source;
    struct error obstacle;

    source_describe_key(source, note);
    if (op->mount->options.idle_s && source->keyed && source->keyring &&
        keys_check_lockable(op->req, op->mount, &obstacle) != 0)
        snprintf(note + strlen(note), KEY_NOTE_BYTES - strlen(note),
                 "; the option idle cannot lock the mount now: %s", obstacle.text);
    return (ssize_t)strlen(note);
}

static ssize_t get_reserved(struct operation *op, const struct held *target, const char *name,
                            char value[KEY_NOTE_BYTES])
{
    const struct format *format;
    const char *text;
    int err;

    if (is_own(name, KEY_XATTR) && caller_is(op, op->mount->uid))
        return describe_key(op, value);
    if (is_own(name, OLD_KEY_XATTR))
        return get_old_key(op, target, value);
    if (!is_own(name, SWITCH_XATTR) && !is_own(name, CIPHER_XATTR) && !is_own(name, VERSION_XATTR))
        return -ENODATA;
    err = switch_read(op, target, &format);
    if (err)
        return err;
    if (is_own(name, VERSION_XATTR))
        return snprintf(value, KEY_NOTE_BYTES, "%u", format->version);
    text = is_own(name, CIPHER_XATTR)                                              ? format->name
           : format->is_plaintext && !source_hides_names(&op->mount->store.source) ? "0"
                                                                                   : "1";
    return stpcpy(value, text) - value;
}

/*
 * Where SELinux labels are in use, the root has one. Elsewhere a file without a label is told that
 * there is no support for them. ls -l then stops asking, which halves its requests.
 */
static int explain_missing_label(struct request *req)
{
    return backing_getxattr(req, req->nodes->root->fd, LABEL_XATTR, NULL, 0) == -ENODATA
               ? -EOPNOTSUPP
               : -ENODATA;
}

static ssize_t get_xattr(struct operation *op, uint64_t ino, const char *name, char *value,
                         size_t size)
{
    struct held target;
    ssize_t length = hold(op->req, ino, &target);

    if (length == 0 && is_reserved(op, name))
        length = get_reserved(op, &target, name, value);
    else if (length == 0)
        length = attribute_get(op->req, &op->mount->store.source, target.fd, name, value,
                               MIN(size, (size_t)XATTR_SIZE_MAX));
    release(op->req, &target);
    if (length == -ENODATA && strcmp(name, LABEL_XATTR) == 0)
        return explain_missing_label(op->req);
    /* The kernel would deny all access where it cannot learn whether there is an ACL. */
    return length == -EOPNOTSUPP && has_prefix(name, ACL_XATTR_PREFIX) ? -ENODATA : length;
}

/* The kernel asks this before a file's first write, and before each change of its owner. */
static bool is_known_to_lack(const struct node *node, const char *name)
{
    return node->is_new && strcmp(name, CAPABILITY_XATTR) == 0;
}

int op_getxattr(struct operation *op)
{
    const struct message *in = &op->in;
    char *value = (char *)scratch(op->req, SCRATCH_CONTENT);
    ssize_t length = value ? -ENODATA : -ENOMEM;

    /* Part of the root's permission check, as in op_getattr(). */
    if (in->node == FUSE_ROOT_ID && strcmp(in->text, ACCESS_ACL_XATTR) == 0)
        prof_discard(&op->req->span);
    if (value && !is_control(in->node) && !is_known_to_lack(node_of(op->req, in->node), in->text))
        length = get_xattr(op, in->node, in->text, value, in->size);
    return reply_value(op, value, length);
}

static bool is_listed(struct operation *op, const char *name)
{
    if (has_prefix(name, "trusted."))
        return caller_is(op, 0);
    return !is_reserved(op, name);
}

static ssize_t list_xattrs(struct operation *op, uint64_t ino, char *names)
{
    struct held target;
    ssize_t length = hold(op->req, ino, &target), kept = 0;

    if (length == 0)
        length = attribute_list(op->req, &op->mount->store.source, target.fd, names);
    release(op->req, &target);
    for (ssize_t at = 0; at < length;) {
        size_t size = strlen(names + at) + 1;

        if (is_listed(op, names + at)) {
            memmove(names + kept, names + at, size);
            kept += (ssize_t)size;
        }
        at += (ssize_t)size;
    }
    return length < 0 ? length : kept;
}

int op_listxattr(struct operation *op)
{
    char *names = (char *)op->buffer;

    return reply_value(op, names,
                       is_control(op->in.node) ? 0 : list_xattrs(op, op->in.node, names));
}

/* Here and below, a request without data removes the attribute. */
static int change_stored(struct operation *op, const struct held *target)
{
    const struct message *in = &op->in;
    struct node_change change;
    int err = node_begin_change(op->req, target->node, &change);

    if (err)
        return err;
    target->node->is_new = false;
    err = attribute_change(op->req, &op->mount->store.source, target->fd, in->text,
                           (struct byte_span){in->data, in->size}, in->flags);
    if (!err && in->data && strcmp(in->text, ACCESS_ACL_XATTR) == 0)
        err = set_id_after_acl(op, target->fd);
    node_end_change(op->req, target->node, &change);
    return err ? err : durability_after_setting(op, target);
}

static int change_reserved(struct operation *op, const struct held *target)
{
    const struct message *in = &op->in;
    const struct text value = {in->data, in->size};
    bool on;

    if (is_own(in->text, VERSION_XATTR) && in->data)
        return text_is_word(text_trimmed(value), NEWEST_VERSION) ? switch_upgrade(op, target)
                                                                 : -EINVAL;
    if (is_own(in->text, BATCH_XATTR) && in->data)
        return batch_convert(op);
    if (!is_own(in->text, SWITCH_XATTR))
        return -EPERM;
    if (!in->data)
        return switch_set(op, target, POLICY_UNSET);
    if (!text_to_switch(value, &on))
        return -EINVAL;
    return switch_set(op, target, on ? POLICY_ENCRYPT : POLICY_PLAIN);
}

int op_change_xattr(struct operation *op)
{
    struct held target;
    int err = hold(op->req, op->in.node, &target);

    caller_become_if_local(op);
    if (!err)
        err = is_reserved(op, op->in.text) ? change_reserved(op, &target)
                                           : change_stored(op, &target);
    release(op->req, &target);
    return err;
}
