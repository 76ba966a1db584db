/* What every handler needs: the request's nodes, and replies that are timed as the FUSE layer. */
#pragma once

#include "fs/mount/exchange.h"
#include "fs/mount/ids.h"

/* Has libfuse decode the exchange's request and call its handler, on this thread. */
void handler_run(struct exchange *exchange, const struct fuse_buf *buffer);

/* The request for which libfuse has just called a handler. The thread acts for the daemon. */
struct request *request_of(fuse_req_t fuse);

/* The same for a handler that sets the identity itself, so that a run of writes switches once. */
struct request *request_keeping_identity(fuse_req_t fuse);

/* Replies with one of libfuse's fuse_reply_*() functions, and gives its result. */
#define REPLY(req, function, ...)                                                                  \
    (exchange_replying(exchange_of(req)),                                                          \
     exchange_replied(exchange_of(req), function((req)->fuse, __VA_ARGS__)))

/* `err` is 0 or a negative errno. */
void reply_status(struct request *req, int err);

/* Sends `size` bytes, or the error if it is negative. */
void reply_data(struct request *req, const void *data, ssize_t size);

/* On success, hands the kernel the reference in `entry`. */
void reply_entry(struct request *req, int err, const struct fuse_entry_param *entry);

/* A node with its O_PATH descriptor. */
struct held {
    struct node *node; /* NULL unless held */
    int fd;
};

/* Returns -EPERM for the control directory and its files. Always pair with release(). */
int hold(struct request *req, fuse_ino_t ino, struct held *held);
int hold_node(struct request *req, struct node *node, struct held *held);
void release(struct request *req, struct held *held);

/* Turns the result of node_stat() into what the kernel is about to be told. */
int present_attr(struct request *req, struct node *node, const struct backing_stat *attr,
                 struct stat *out);

/* Both fill `entry`, with a reference to its node. The first takes stored attributes. */
int make_entry(struct request *req, struct node *parent, const char *name,
               struct backing_stat *attr, struct fuse_entry_param *entry);
int look_up(struct request *req, const struct held *parent, const char *name,
            struct fuse_entry_param *entry);

/* Drops references that the kernel had, or was to get. */
void forget_node(struct request *req, fuse_ino_t ino, uint64_t count);
