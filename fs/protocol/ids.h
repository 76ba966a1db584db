/* What the ids in the kernel's requests stand for. */
#pragma once

#include "fs/inode/node.h"
#include "fs/protocol/wire.h"

#include <string.h>

/* Ids up to the last are too small to be the address of a node. */
#define CONTROL_DIRECTORY_ID 2
#define CONTROL_LAST_ID      63

/* Unlisted. Its reads do no work, so timing them shows the cost of a round trip. */
#define CONTROL_ECHO_ID   CONTROL_LAST_ID
#define CONTROL_ECHO_NAME "echo"

/* Unlisted too. fs/interface.h and fs/trial_interface.h have their names. */
#define CONTROL_TRACE_ID  (CONTROL_LAST_ID - 1)
#define CONTROL_TRIAL_ID  (CONTROL_LAST_ID - 2)
#define CONTROL_TIMES_ID  (CONTROL_LAST_ID - 3)
#define CONTROL_WINDOW_ID (CONTROL_LAST_ID - 4)

static inline bool is_control(uint64_t ino)
{
    return ino >= CONTROL_DIRECTORY_ID && ino <= CONTROL_LAST_ID;
}

static inline bool names_control(const struct request *req, uint64_t parent, const char *name)
{
    return parent == FUSE_ROOT_ID && strcmp(name, req->nodes->store->source.control_name) == 0;
}

/* The ids of nodes and of open handles are addresses. */
static inline void *address_of(uint64_t id)
{
    return (void *)(uintptr_t)id; /* NOLINT(performance-no-int-to-ptr) */
}

/* NULL for the control directory and its files. */
static inline struct node *node_of(const struct request *req, uint64_t ino)
{
    if (ino == FUSE_ROOT_ID)
        return req->nodes->root;
    return is_control(ino) ? NULL : address_of(ino);
}
