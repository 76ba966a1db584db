#include "fs/ops/caller.h"

#include <errno.h>
#include <linux/securebits.h>
#include <stdlib.h>
#include <sys/fsuid.h>
#include <sys/param.h>
#include <sys/prctl.h>
#include <unistd.h>

static uid_t own_uid;
static gid_t own_gid;
static _Thread_local bool is_switched;

void caller_setup(void)
{
    own_uid = geteuid();
    own_gid = getegid();
    /*
     * Keeps root's capabilities across setfsuid(). Otherwise the source would check access a second
     * time, and without the caller's supplementary groups.
     */
    if (own_uid == 0)
        prctl(PR_SET_SECUREBITS, prctl(PR_GET_SECUREBITS) | SECBIT_NO_SETUID_FIXUP);
}

uid_t mount_owner(void)
{
    return own_uid;
}

int caller_become(fuse_req_t req)
{
    const struct fuse_ctx *caller = fuse_req_ctx(req);

    if (own_uid != 0 || (caller->uid == own_uid && caller->gid == own_gid))
        return 0;
    is_switched = true;
    setfsgid(caller->gid);
    setfsuid(caller->uid);
    /* These calls report no failure, only the previous id. */
    if ((gid_t)setfsgid((gid_t)-1) == caller->gid && (uid_t)setfsuid((uid_t)-1) == caller->uid)
        return 0;
    caller_leave();
    return -EPERM;
}

void caller_leave(void)
{
    if (!is_switched)
        return;
    setfsuid(own_uid);
    setfsgid(own_gid);
    is_switched = false;
}

bool caller_is(fuse_req_t req, uid_t owner_or_root)
{
    return fuse_req_ctx(req)->uid == owner_or_root || fuse_req_ctx(req)->uid == 0;
}

bool caller_is_in_group(fuse_req_t req, gid_t group)
{
    bool found = fuse_req_ctx(req)->gid == group;
    gid_t *groups = found ? NULL : calloc(NGROUPS_MAX, sizeof(*groups));
    int count = groups ? fuse_req_getgroups(req, NGROUPS_MAX, groups) : 0;

    for (int i = 0; i < MIN(count, NGROUPS_MAX) && !found; i++)
        found = groups[i] == group;
    free(groups);
    return found;
}

bool caller_is_stood_in_for(fuse_req_t req)
{
    return own_uid != 0 && fuse_req_ctx(req)->uid != own_uid;
}
