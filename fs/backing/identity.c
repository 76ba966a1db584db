#include "fs/backing/identity.h"

#include <linux/capability.h>
#include <sys/fsuid.h>
#include <sys/syscall.h>
#include <unistd.h>

/*
 * Changing the filesystem user drops root's access, so this takes it back. CAP_SYS_RESOURCE is what
 * opens the reserved blocks and lifts quotas.
 */
static bool set_capabilities(bool is_unlimited)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3];

    if (syscall(SYS_capget, &header, sets) != 0)
        return false;
    for (size_t i = 0; i < _LINUX_CAPABILITY_U32S_3; i++)
        sets[i].effective = sets[i].permitted;
    if (!is_unlimited)
        sets[CAP_TO_INDEX(CAP_SYS_RESOURCE)].effective &= ~(__u32)CAP_TO_MASK(CAP_SYS_RESOURCE);
    return syscall(SYS_capset, &header, sets) == 0;
}

static bool set_ids(uid_t uid, gid_t gid)
{
    setfsgid(gid);
    setfsuid(uid);
    /* These calls report no failure, only the previous id. */
    return (gid_t)setfsgid((gid_t)-1) == gid && (uid_t)setfsuid((uid_t)-1) == uid &&
           set_capabilities(uid == 0);
}

void identity_reset(struct request *req)
{
    if (geteuid() == 0)
        set_ids(0, getegid());
    req->identity = OWN_IDENTITY;
}

struct identity identity_assume(struct request *req, struct identity wanted)
{
    const struct identity before = req->identity;

    if (wanted.is_callers == before.is_callers && wanted.uid == before.uid &&
        wanted.gid == before.gid)
        return before;
    if (wanted.is_callers && set_ids(wanted.uid, wanted.gid))
        req->identity = wanted;
    else
        identity_reset(req);
    return before;
}
