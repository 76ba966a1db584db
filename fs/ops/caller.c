#include "fs/ops/caller.h"

#include <errno.h>
#include <linux/securebits.h>
#include <stdlib.h>
#include <sys/fsuid.h>
#include <sys/param.h>
#include <sys/prctl.h>
#include <unistd.h>

void caller_setup(struct mount *mount)
{
    mount->uid = geteuid();
    mount->gid = getegid();
    /*
     * Keeps root's capabilities across setfsuid(). Otherwise the source would check access a second
     * time, and without the caller's supplementary groups.
     */
    if (mount->uid == 0)
        prctl(PR_SET_SECUREBITS, prctl(PR_GET_SECUREBITS) | SECBIT_NO_SETUID_FIXUP);
}

static bool switches_ids(const struct request *req)
{
    return req->mount->uid == 0 && (req->caller.uid != 0 || req->caller.gid != req->mount->gid);
}

int caller_become(struct request *req)
{
    const struct caller *caller = &req->caller;

    if (!switches_ids(req))
        return 0;
    setfsgid(caller->gid);
    setfsuid(caller->uid);
    /* These calls report no failure, only the previous id. */
    if ((gid_t)setfsgid((gid_t)-1) == caller->gid && (uid_t)setfsuid((uid_t)-1) == caller->uid)
        return 0;
    caller_leave(req);
    return -EPERM;
}

void caller_leave(struct request *req)
{
    if (!switches_ids(req))
        return;
    setfsuid(req->mount->uid);
    setfsgid(req->mount->gid);
}

bool caller_is(struct request *req, uid_t owner_or_root)
{
    return req->caller.uid == owner_or_root || req->caller.uid == 0;
}

bool caller_is_in_group(struct request *req, gid_t group)
{
    bool found = req->caller.gid == group;
    gid_t *groups = found ? NULL : calloc(NGROUPS_MAX, sizeof(*groups));
    int count = groups ? fuse_req_getgroups(req->fuse, NGROUPS_MAX, groups) : 0;

    for (int i = 0; i < MIN(count, NGROUPS_MAX) && !found; i++)
        found = groups[i] == group;
    free(groups);
    return found;
}

bool caller_is_stood_in_for(struct request *req)
{
    return req->mount->uid != 0 && req->caller.uid != req->mount->uid;
}
