/* Extended attributes: the source's own, and those through which measfs is asked and told. */
#include "base/text.h"
#include "fs/interface.h"
#include "fs/keys/unlock.h"
#include "fs/ops/caller.h"
#include "fs/ops/durability.h"
#include "fs/ops/ops.h"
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
static bool is_reserved(struct request *req, const char *name)
{
    return is_own(name, SWITCH_XATTR) || is_own(name, CIPHER_XATTR) || is_own(name, KEY_XATTR) ||
           is_own(name, VERSION_XATTR) || strcmp(name, req->mount->store.source.policy_xattr) == 0;
}

/* A request of size 0 asks how much there is. */
static void reply_value(struct request *req, const void *value, ssize_t length, size_t size)
{
    if (length >= 0 && size == 0)
        REPLY(req, fuse_reply_xattr, (size_t)length);
    else
        reply_data(req, value, length > (ssize_t)size ? -ERANGE : length);
}

static ssize_t get_reserved(struct request *req, const struct held *target, const char *name,
                            char value[KEY_NOTE_BYTES])
{
    const struct format *format;
    const char *text;
    int err;

    if (is_own(name, KEY_XATTR) && caller_is(req, req->mount->uid)) {
        source_describe_key(&req->mount->store.source, value);
        return (ssize_t)strlen(value);
    }
    if (!is_own(name, SWITCH_XATTR) && !is_own(name, CIPHER_XATTR) && !is_own(name, VERSION_XATTR))
        return -ENODATA;
    err = switch_read(req, target, &format);
    if (err)
        return err;
    if (is_own(name, VERSION_XATTR))
        return snprintf(value, KEY_NOTE_BYTES, "%u", format->version);
    text = is_own(name, CIPHER_XATTR) ? format->name : format->is_plaintext ? "0" : "1";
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

static ssize_t get_xattr(struct request *req, fuse_ino_t ino, const char *name, char *value,
                         size_t size)
{
    struct held target;
    ssize_t length = hold(req, ino, &target);

    if (length == 0 && is_reserved(req, name))
        length = get_reserved(req, &target, name, value);
    else if (length == 0)
        length = backing_getxattr(req, target.fd, name, value, MIN(size, (size_t)XATTR_SIZE_MAX));
    release(req, &target);
    if (length == -ENODATA && strcmp(name, LABEL_XATTR) == 0)
        return explain_missing_label(req);
    /* The kernel would deny all access where it cannot learn whether there is an ACL. */
    return length == -EOPNOTSUPP && has_prefix(name, ACL_XATTR_PREFIX) ? -ENODATA : length;
}

static void op_getxattr(fuse_req_t fuse, fuse_ino_t ino, const char *name, size_t size)
{
    struct request *req = request_of(fuse);
    char *value = (char *)scratch(req, SCRATCH_CONTENT);
    ssize_t length = value ? -ENODATA : -ENOMEM;

    /* Part of the root's permission check, as in op_getattr(). */
    if (ino == FUSE_ROOT_ID && strcmp(name, ACCESS_ACL_XATTR) == 0)
        prof_discard(&req->span);
    if (value && !is_control(ino))
        length = get_xattr(req, ino, name, value, size);
    reply_value(req, value, length, size);
}

static bool is_listed(struct request *req, const char *name)
{
    if (has_prefix(name, "trusted."))
        return caller_is(req, 0);
    return !is_reserved(req, name);
}

static ssize_t list_xattrs(struct request *req, fuse_ino_t ino, char *names)
{
    struct held target;
    ssize_t length = hold(req, ino, &target), kept = 0;

    if (length == 0)
        length = backing_listxattr(req, target.fd, names, XATTR_LIST_MAX);
    release(req, &target);
    for (ssize_t at = 0; at < length;) {
        size_t size = strlen(names + at) + 1;

        if (is_listed(req, names + at)) {
            memmove(names + kept, names + at, size);
            kept += (ssize_t)size;
        }
        at += (ssize_t)size;
    }
    return length < 0 ? length : kept;
}

static void op_listxattr(fuse_req_t fuse, fuse_ino_t ino, size_t size)
{
    struct request *req = request_of(fuse);
    char *names = (char *)scratch(req, SCRATCH_CONTENT);
    ssize_t length = names ? 0 : -ENOMEM;

    if (names && !is_control(ino))
        length = list_xattrs(req, ino, names);
    reply_value(req, names, length, size);
}

/* A NULL `value` removes the attribute. */
struct xattr_change {
    const char *name;
    const char *value;
    size_t size;
    int flags;
};

static int change_stored(struct request *req, const struct held *target,
                         const struct xattr_change *xattr)
{
    struct node_change change;
    int err = node_begin_change(req, target->node, &change);

    if (err)
        return err;
    if (xattr->value)
        err =
            backing_setxattr(req, target->fd, xattr->name, xattr->value, xattr->size, xattr->flags);
    else
        err = backing_removexattr(req, target->fd, xattr->name);
    if (!err && xattr->value && strcmp(xattr->name, ACCESS_ACL_XATTR) == 0)
        err = set_id_after_acl(req, target->fd);
    node_end_change(req, target->node, &change);
    return err ? err : durability_after_setting(req, target);
}

static int change_reserved(struct request *req, const struct held *target,
                           const struct xattr_change *xattr)
{
    const struct text value = {xattr->value, xattr->size};
    bool on;

    if (is_own(xattr->name, VERSION_XATTR) && xattr->value)
        return text_is_word(text_trimmed(value), NEWEST_VERSION) ? switch_upgrade(req, target)
                                                                 : -EINVAL;
    if (!is_own(xattr->name, SWITCH_XATTR))
        return -EPERM;
    if (!xattr->value)
        return switch_set(req, target, POLICY_UNSET);
    if (!text_to_switch(value, &on))
        return -EINVAL;
    return switch_set(req, target, on ? POLICY_ENCRYPT : POLICY_PLAIN);
}

static int change_xattr(struct request *req, fuse_ino_t ino, const struct xattr_change *xattr)
{
    struct held target;
    int err = hold(req, ino, &target);

    caller_become_if_local(req);
    if (!err && is_reserved(req, xattr->name))
        err = change_reserved(req, &target, xattr);
    else if (!err)
        err = change_stored(req, &target, xattr);
    release(req, &target);
    return err;
}

static void op_setxattr(fuse_req_t fuse, fuse_ino_t ino, const char *name, const char *value,
                        size_t size, int flags)
{
    struct request *req = request_of(fuse);

    reply_status(req, change_xattr(req, ino, &(struct xattr_change){name, value, size, flags}));
}

static void op_removexattr(fuse_req_t fuse, fuse_ino_t ino, const char *name)
{
    struct request *req = request_of(fuse);

    reply_status(req, change_xattr(req, ino, &(struct xattr_change){.name = name}));
}

void xattr_register(struct fuse_lowlevel_ops *ops)
{
    ops->getxattr = op_getxattr;
    ops->listxattr = op_listxattr;
    ops->setxattr = op_setxattr;
    ops->removexattr = op_removexattr;
}
