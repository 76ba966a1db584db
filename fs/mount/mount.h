/* One mounted source: all that the operations share. */
#pragma once

#include "fs/inode/node.h"
#include "fs/inode/numbers.h"
#include "fs/mount/handshake.h"
#include "fs/mount/notifier.h"
#include "fs/observe/observer.h"

#include <sys/queue.h>

/* An interrupt is forgotten when another comes for a request so many later. */
#define INTERRUPT_PLACES 251

struct mount {
    /* Fixed before the first request. */
    struct options options;
    char mountpoint[PATH_MAX];
    uid_t uid; /* the daemon's own */
    gid_t gid;
    struct timespec started;
    struct fuse_session *session;
    struct connection connection;

    struct observers observers;
    struct notifier notifier;
    struct backing backing;
    struct store store;
    struct node_table nodes;
    struct inode_numbers numbers;
    pthread_mutex_t handles_lock;
    LIST_HEAD(, handle) handles;
    LIST_HEAD(, control_handle) control_handles;
    atomic_bool was_refused_passthrough;            /* for a file of the source's own filesystem */
    atomic_uint open_control_files[2];              /* by other users, and by the owner */
    _Atomic uint64_t interrupted[INTERRUPT_PLACES]; /* requests whose callers have got a signal */
    atomic_bool is_stopping;
    atomic_uint write_backs; /* requests that wait for the kernel to write its pages */
    bool was_signalled;      /* to stop, as opposed to unmounted; for the main thread only */
};
