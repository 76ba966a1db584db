/* The answer to a message, in the form that the kernel reads. An intake sends it. */
#pragma once

#include "fs/protocol/wire.h"

#include <stdbool.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/types.h>

/* Begin one with reply_clear(). The functions that fill it append, in the order of the calls. */
struct reply {
    int error; /* a negative errno, with which the body is not sent */
    const void *body;
    size_t size;
    uint8_t fixed[sizeof(struct fuse_entry_out) + sizeof(struct open_answer)];
};

/* What a name leads to. The kernel may keep both for `valid_s` seconds. */
struct entry {
    uint64_t node; /* which the kernel then holds a reference to; 0 for a name that is missing */
    unsigned valid_s;
    struct stat attr;
};

static inline void reply_clear(struct reply *reply)
{
    reply->error = 0;
    reply->body = reply->fixed;
    reply->size = 0;
}

/* Copies one of the protocol's own structures. */
void reply_append(struct reply *reply, const void *structure, size_t size);

void reply_entry(struct reply *reply, const struct entry *entry);
void reply_attr(struct reply *reply, const struct stat *attr, unsigned valid_s);
void reply_statfs(struct reply *reply, const struct statvfs *filesystem);

/* Makes `size` bytes the whole body, without a copy. Returns 0, or `size` if that is an errno. */
int reply_data(struct reply *reply, const void *data, ssize_t size);

/* The room that a name takes in a listing. */
size_t dirent_size(const char *name, bool with_attrs);

/* Writes that many bytes. `next` is the offset from which the listing goes on after this name. */
void dirent_encode(void *into, const char *name, bool with_attrs, const struct entry *entry,
                   uint64_t next);
