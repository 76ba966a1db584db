/* One mounted source: all that the operations share. */
#pragma once

#include "fs/inode/node.h"
#include "fs/inode/numbers.h"
#include "fs/mount/notifier.h"
#include "fs/mount/outbox.h"
#include "fs/mount/profiler.h"
#include "fs/mount/senders.h"
#include "fs/mount/trial.h"
#include "fs/options/options.h"

#include <fuse_lowlevel.h>
#include <sys/queue.h>

struct mount {
    /* Fixed before the first request. */
    struct options options;
    char mountpoint[PATH_MAX];
    uid_t uid; /* the daemon's own */
    gid_t gid;
    struct timespec started;
    struct fuse_session *session;

    struct profiler profiler;
    struct senders senders;
    struct outbox trace; /* for measfs record: lines to replay, */
    struct outbox times; /* and requests for a timeline */
    _Atomic uint64_t timed_requests;
    struct trial trial;
    struct notifier notifier;
    struct backing backing;
    struct store store;
    struct node_table nodes;
    struct inode_numbers numbers;
    pthread_mutex_t handles_lock;
    LIST_HEAD(, handle) handles;
    LIST_HEAD(, control_handle) control_handles;
    atomic_bool can_pass_through;        /* it was asked for, and the kernel has agreed */
    atomic_bool was_refused_passthrough; /* for a file of the source's own filesystem */
    _Atomic uint64_t init_flags;         /* that handshake.c is to add to libfuse's answer */
    atomic_uint open_control_files[2];   /* by other users, and by the owner */
    atomic_bool is_stopping;
    atomic_uint write_backs; /* requests that wait for the kernel to write its pages */
    bool was_signalled;      /* to stop, as opposed to unmounted; for the main thread only */
};
