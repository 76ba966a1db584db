#include "fs/ops/caller.h"

#include "fs/backing/identity.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

#define GROUPS_KEY "Groups:"

static struct identity caller_identity(const struct operation *op)
{
    const struct caller *caller = &op->in.caller;

    if (op->mount->uid != 0 || (caller->uid == 0 && caller->gid == op->mount->gid))
        return OWN_IDENTITY;
    return (struct identity){true, caller->uid, caller->gid};
}

int caller_become(struct operation *op)
{
    const struct identity wanted = caller_identity(op);

    identity_assume(op->req, wanted);
    return op->req->identity.is_callers == wanted.is_callers ? 0 : -EPERM;
}

struct identity caller_identity_if_local(const struct operation *op)
{
    return op->req->backing->local_device ? caller_identity(op) : OWN_IDENTITY;
}

void caller_become_if_local(struct operation *op)
{
    identity_assume(op->req, caller_identity_if_local(op));
}

bool caller_is(struct operation *op, uid_t owner_or_root)
{
    return op->in.caller.uid == owner_or_root || op->in.caller.uid == 0;
}

/* A request does not carry its caller's supplementary groups. */
static bool thread_is_in_group(uint32_t thread, gid_t group)
{
    char path[64], word[16], *line = NULL;
    bool found = false;
    size_t room = 0;
    FILE *status;

    snprintf(path, sizeof(path), "/proc/%u/task/%u/status", thread, thread);
    snprintf(word, sizeof(word), " %u ", group);
    status = fopen(path, "re");
    while (status && getline(&line, &room, status) > 0) {
        if (strncmp(line, GROUPS_KEY "\t", sizeof(GROUPS_KEY)) != 0)
            continue;
        line[strlen(GROUPS_KEY)] = line[strlen(line) - 1] = ' ';
        found = strstr(line, word);
    }
    free(line);
    if (status)
        fclose(status);
    return found;
}

bool caller_may_keep_set_gid(struct operation *op, gid_t group)
{
    const struct caller *caller = &op->in.caller;

    return caller->uid == 0 || caller->gid == group || thread_is_in_group(caller->thread, group);
}

bool caller_is_stood_in_for(struct operation *op)
{
    return op->mount->uid != 0 && op->in.caller.uid != op->mount->uid;
}
