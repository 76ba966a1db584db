/* What every handler needs: the request's nodes, and replies that are timed as the FUSE layer. */
#pragma once

#include "fs/mount/ids.h"

/* How long the kernel may trust a name or attributes, and so miss a change in the source. */
#define CACHE_SECONDS 1.0

/* Evaluates one of libfuse's fuse_reply_*() calls, and gives its result. */
#define REPLY(call) (reply_begin(), reply_end(call))

void reply_begin(void);
int reply_end(int result);

/* `err` is 0 or a negative errno. */
void reply_status(fuse_req_t req, int err);

/* Sends `size` bytes, or the error if it is negative. */
void reply_data(fuse_req_t req, const void *data, ssize_t size);

/* On success, hands the kernel the reference in `entry`. */
void reply_entry(fuse_req_t req, int err, const struct fuse_entry_param *entry);

static inline struct mount *mount_of(fuse_req_t req)
{
    return fuse_req_userdata(req);
}

/* A node with its O_PATH descriptor. */
struct held {
    struct node *node; /* NULL unless held */
    int fd;
};

/* Returns -EPERM for the control directory and its files. Always pair with release(). */
int hold(struct mount *mount, fuse_ino_t ino, struct held *held);
int hold_node(struct mount *mount, struct node *node, struct held *held);
void release(struct mount *mount, struct held *held);

/* Turns the result of node_stat() into what the kernel is about to be told. */
int present_attr(struct mount *mount, struct node *node, const struct backing_stat *attr,
                 struct stat *out);

/* Both fill `entry`, with a reference to its node. The first takes stored attributes. */
int make_entry(struct mount *mount, struct node *parent, const char *name,
               struct backing_stat *attr, struct fuse_entry_param *entry);
int look_up(struct mount *mount, const struct held *parent, const char *name,
            struct fuse_entry_param *entry);

/* Drops references that the kernel had, or was to get. */
void forget_node(struct mount *mount, fuse_ino_t ino, uint64_t count);
