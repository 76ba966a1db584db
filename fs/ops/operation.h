/* A request while it is served, and what every handler needs: its nodes, and their attributes. */
#pragma once

#include "fs/mount/mount.h"
#include "fs/protocol/ids.h"

/* Each thread of the loop has one, and sets its first three members once. */
struct operation {
    struct mount *mount;
    struct request *req;
    uint8_t *buffer; /* SCRATCH_BYTES for a reply. It overlaps the names and the data of `in` */

    struct message in;
    struct reply out;
    struct rehearsal *rehearsal; /* NULL unless a trial wants one of this request */
};

/* A node with its O_PATH descriptor. */
struct held {
    struct node *node; /* NULL unless held */
    int fd;
    bool is_borrowed; /* `fd` is that of the node's open file */
};

/* Returns -EPERM for the control directory and its files. Always pair with release(). */
int hold(struct request *req, uint64_t ino, struct held *held);
int hold_node(struct request *req, struct node *node, struct held *held);

/* As hold(), for a request that neither changes the node's names nor converts it. */
int hold_briefly(struct request *req, uint64_t ino, struct held *held);
void release(struct request *req, struct held *held);

struct directory held_directory(const struct request *req, const struct held *held);

/* Turns the result of node_stat() into what the kernel is about to be told. */
int present_attr(struct operation *op, struct node *node, const struct backing_stat *attr,
                 struct stat *out);

/* The same for an entry, which takes over a reference to the node, also if this fails. */
int present_entry(struct operation *op, struct node *node, const struct backing_stat *attr,
                  struct entry *entry);

/* Fills `entry`, with a reference to its node. */
int look_up(struct operation *op, const struct held *parent, const char *shown,
            struct entry *entry);
int look_up_as(struct operation *op, const struct held *parent, const struct name *name,
               struct entry *entry);

/* As name_prepare() and name_tidy(). What the first stores counts against the caller's space. */
int prepare_name(struct operation *op, const struct held *directory, const char *shown,
                 struct name *name);
void tidy_name(struct operation *op, const struct held *directory, const struct name *name);

/* Drops references that the kernel had, or was to get. */
void forget_node(struct request *req, uint64_t ino, uint64_t count);
