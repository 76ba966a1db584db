#include "fs/ops/caller.h"

#include "fs/backing/identity.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/param.h>

static struct identity caller_identity(const struct request *req)
{
    const struct caller *caller = &req->caller;

    if (req->mount->uid != 0 || (caller->uid == 0 && caller->gid == req->mount->gid))
        return OWN_IDENTITY;
    return (struct identity){true, caller->uid, caller->gid};
}

int caller_become(struct request *req)
{
    const struct identity wanted = caller_identity(req);

    identity_assume(req, wanted);
    return req->identity.is_callers == wanted.is_callers ? 0 : -EPERM;
}

struct identity caller_identity_if_local(const struct request *req)
{
    return req->backing->local_device ? caller_identity(req) : OWN_IDENTITY;
}

void caller_become_if_local(struct request *req)
{
    identity_assume(req, caller_identity_if_local(req));
}

bool caller_is(struct request *req, uid_t owner_or_root)
{
    return req->caller.uid == owner_or_root || req->caller.uid == 0;
}

bool caller_may_keep_set_gid(struct request *req, gid_t group)
{
    bool found = req->caller.uid == 0 || req->caller.gid == group;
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
