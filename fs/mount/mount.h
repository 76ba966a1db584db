/* One mounted source: all that the operations share. */
#pragma once

#include "fs/inode/node.h"
#include "fs/inode/numbers.h"
#include "fs/mount/handshake.h"
#include "fs/mount/idleness.h"
#include "fs/mount/notifier.h"
#include "fs/mount/vacancies.h"
#include "fs/observe/observer.h"

#include <sys/queue.h>

/* An interrupt is forgotten when another comes for a request so many later. */
#define INTERRUPT_PLACES 251

struct loop;

typedef int lone_action(struct request *req, void *context);

struct mount {
    /* Fixed before the first request. */
    struct options options;
    char mountpoint[PATH_MAX];
    uid_t uid; /* the daemon's own */
    gid_t gid;
    struct timespec started;
    struct fuse_session *session;
    struct connection connection;

    /*
     * Runs an action while every other thread stands between two requests, with its buffers and
     * expanded keys wiped. -EBUSY if they do not get there in time. The action must not stall.
     */
    int (*run_alone)(struct loop *loop, struct request *req, lone_action *action, void *context);
    struct loop *loop;

    struct observers observers;
    struct notifier notifier;
    struct backing backing;
    struct store store;
    struct node_table nodes;
    struct inode_numbers numbers;
    struct vacancies vacancies;
    pthread_mutex_t handles_lock;
    LIST_HEAD(, handle) handles;
    LIST_HEAD(, listing) listings;
    LIST_HEAD(, control_handle) control_handles;
    atomic_bool was_refused_passthrough;            /* for a file of the source's own filesystem */
    atomic_uint open_control_files[2];              /* by other users, and by the owner */
    _Atomic uint64_t interrupted[INTERRUPT_PLACES]; /* requests whose callers have got a signal */
    struct idleness idle;
    atomic_bool is_locked; /* for the main thread, which may not look at the keys */
    atomic_uint moves;     /* these three are for rotation.c */
    atomic_uint old_key_checks;
    atomic_uint old_key_moves;
    atomic_bool is_stopping;
    atomic_uint write_backs; /* requests that wait for the kernel to write its pages */
    bool was_signalled;      /* to stop, as opposed to unmounted; for the main thread only */
};
