/* One mounted source: all that the operations share. */
#pragma once

#include "fs/inode/node.h"
#include "fs/inode/numbers.h"
#include "fs/mount/options.h"
#include "prof/recorder.h"

#include <fuse_lowlevel.h>

struct calibration;

struct mount {
    /* Fixed before the first request. */
    struct options options;
    char mountpoint[PATH_MAX];
    char policy_xattr[XATTR_NAME_MAX + 1]; /* where directories of the source keep their policy */
    struct timespec started;
    struct fuse_session *session;
    struct prof_recorder *recorder;
    struct calibration *calibration;

    struct store store;
    struct node_table nodes;
    struct inode_numbers numbers;
    atomic_bool is_stopping;
    bool was_signalled; /* to stop, as opposed to unmounted; for the main thread only */
};
