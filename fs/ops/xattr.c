/* Extended attributes: the source's own, and those through which measfs is asked and told. */
#include "base/text.h"
#include "fs/interface.h"
#include "fs/keys/unlock.h"
#include "fs/ops/caller.h"
#include "fs/ops/ops.h"
#include "fs/ops/switch.h"
#include "fs/util/scratch.h"

#include <errno.h>
#include <string.h>
#include <sys/param.h>

#define ACCESS_ACL_XATTR "system.posix_acl_access"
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
static bool is_reserved(const struct mount *mount, const char *name)
{
    return is_own(name, SWITCH_XATTR) || is_own(name, CIPHER_XATTR) || is_own(name, KEY_XATTR) ||
           strcmp(name, mount->policy_xattr) == 0;
}

/* A request of size 0 asks how much there is. */
static void reply_value(fuse_req_t req, const void *value, ssize_t length, size_t size)
{
    if (length >= 0 && size == 0)
        REPLY(fuse_reply_xattr(req, (size_t)length));
    else
        reply_data(req, value, length > (ssize_t)size ? -ERANGE : length);
}

static ssize_t get_reserved(fuse_req_t req, const struct held *target, const char *name,
                            char value[KEY_NOTE_BYTES])
{
    struct mount *mount = mount_of(req);
    const char *text;
    int format;

    if (is_own(name, KEY_XATTR) && caller_is(req, mount_owner())) {
        source_describe_key(&mount->store.source, value);
        return (ssize_t)strlen(value);
    }
    if (!is_own(name, SWITCH_XATTR) && !is_own(name, CIPHER_XATTR))
        return -ENODATA;
    format = switch_read(mount, target);
    if (format < 0)
        return format;
    if (is_own(name, CIPHER_XATTR))
        text = format_name((enum format)format);
    else
        text = format_is_plaintext((enum format)format) ? "0" : "1";
    return stpcpy(value, text) - value;
}

static ssize_t get_xattr(fuse_req_t req, fuse_ino_t ino, const char *name, char *value, size_t size)
{
    struct mount *mount = mount_of(req);
    struct held target;
    ssize_t length = hold(mount, ino, &target);

    if (length == 0 && is_reserved(mount, name))
        length = get_reserved(req, &target, name, value);
    else if (length == 0)
        length = backing_getxattr(target.fd, name, value, MIN(size, (size_t)XATTR_SIZE_MAX));
    release(mount, &target);
    /* The kernel would deny all access where it cannot learn whether there is an ACL. */
    return length == -EOPNOTSUPP && has_prefix(name, ACL_XATTR_PREFIX) ? -ENODATA : length;
}

void op_getxattr(fuse_req_t req, fuse_ino_t ino, const char *name, size_t size)
{
    char *value = (char *)scratch(SCRATCH_CONTENT);
    ssize_t length = value ? -ENODATA : -ENOMEM;

    /* Part of the root's permission check, as in op_getattr(). */
    if (ino == FUSE_ROOT_ID && strcmp(name, ACCESS_ACL_XATTR) == 0)
        prof_discard();
    if (value && !is_control(ino))
        length = get_xattr(req, ino, name, value, size);
    reply_value(req, value, length, size);
}

static bool is_listed(fuse_req_t req, const char *name)
{
    if (has_prefix(name, "trusted."))
        return caller_is(req, 0);
    return !is_reserved(mount_of(req), name);
}

static ssize_t list_xattrs(fuse_req_t req, fuse_ino_t ino, char *names)
{
    struct mount *mount = mount_of(req);
    struct held target;
    ssize_t length = hold(mount, ino, &target), kept = 0;

    if (length == 0)
        length = backing_listxattr(target.fd, names, XATTR_LIST_MAX);
    release(mount, &target);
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

void op_listxattr(fuse_req_t req, fuse_ino_t ino, size_t size)
{
    char *names = (char *)scratch(SCRATCH_CONTENT);
    ssize_t length = names ? 0 : -ENOMEM;

    if (names && !is_control(ino))
        length = list_xattrs(req, ino, names);
    reply_value(req, names, length, size);
}

/* An ACL sets the mode, and as with chmod(), only a member of the group may keep set-group-id. */
static int drop_foreign_set_gid(fuse_req_t req, int fd)
{
    struct backing_stat attr;
    int err = backing_stat(fd, "", &attr);

    if (err || !(attr.st.st_mode & S_ISGID) || caller_is(req, 0) ||
        caller_is_in_group(req, attr.st.st_gid))
        return err;
    return backing_chmod(fd, attr.st.st_mode & ~(mode_t)S_ISGID);
}

/* A NULL `value` removes the attribute. */
struct xattr_change {
    const char *name;
    const char *value;
    size_t size;
    int flags;
};

static int change_stored(fuse_req_t req, const struct held *target,
                         const struct xattr_change *xattr)
{
    struct node_table *nodes = &mount_of(req)->nodes;
    struct node_change change;
    int err = node_begin_change(nodes, target->node, &change);

    if (err)
        return err;
    if (xattr->value)
        err = backing_setxattr(target->fd, xattr->name, xattr->value, xattr->size, xattr->flags);
    else
        err = backing_removexattr(target->fd, xattr->name);
    if (!err && xattr->value && strcmp(xattr->name, ACCESS_ACL_XATTR) == 0)
        err = drop_foreign_set_gid(req, target->fd);
    node_end_change(nodes, target->node, &change);
    return err;
}

static int change_reserved(fuse_req_t req, const struct held *target,
                           const struct xattr_change *xattr)
{
    bool on;

    if (!is_own(xattr->name, SWITCH_XATTR))
        return -EPERM;
    if (!xattr->value)
        return switch_set(req, target, POLICY_UNSET);
    if (!text_to_switch((struct text){xattr->value, xattr->size}, &on))
        return -EINVAL;
    return switch_set(req, target, on ? POLICY_ENCRYPT : POLICY_PLAIN);
}

static int change_xattr(fuse_req_t req, fuse_ino_t ino, const struct xattr_change *xattr)
{
    struct mount *mount = mount_of(req);
    struct held target;
    int err = hold(mount, ino, &target);

    if (!err && is_reserved(mount, xattr->name))
        err = change_reserved(req, &target, xattr);
    else if (!err)
        err = change_stored(req, &target, xattr);
    release(mount, &target);
    return err;
}

void op_setxattr(fuse_req_t req, fuse_ino_t ino, const char *name, const char *value, size_t size,
                 int flags)
{
    reply_status(req, change_xattr(req, ino, &(struct xattr_change){name, value, size, flags}));
}

void op_removexattr(fuse_req_t req, fuse_ino_t ino, const char *name)
{
    reply_status(req, change_xattr(req, ino, &(struct xattr_change){.name = name}));
}
