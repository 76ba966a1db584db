#include "fs/protocol/reply.h"

#include <assert.h>
#include <dirent.h>
#include <stddef.h>
#include <string.h>

void reply_append(struct reply *reply, const void *structure, size_t size)
{
    assert(reply->size + size <= sizeof(reply->fixed));
    memcpy(reply->fixed + reply->size, structure, size);
    reply->size += size;
}

static struct fuse_attr encoded_attr(const struct stat *attr)
{
    return (struct fuse_attr){
        .ino = attr->st_ino,
        .size = (uint64_t)attr->st_size,
        .blocks = (uint64_t)attr->st_blocks,
        .atime = (uint64_t)attr->st_atim.tv_sec,
        .mtime = (uint64_t)attr->st_mtim.tv_sec,
        .ctime = (uint64_t)attr->st_ctim.tv_sec,
        .atimensec = (uint32_t)attr->st_atim.tv_nsec,
        .mtimensec = (uint32_t)attr->st_mtim.tv_nsec,
        .ctimensec = (uint32_t)attr->st_ctim.tv_nsec,
        .mode = attr->st_mode,
        .nlink = (uint32_t)attr->st_nlink,
        .uid = attr->st_uid,
        .gid = attr->st_gid,
        .rdev = (uint32_t)attr->st_rdev,
        .blksize = (uint32_t)attr->st_blksize,
    };
}

static struct fuse_entry_out encoded_entry(const struct entry *entry)
{
    return (struct fuse_entry_out){.nodeid = entry->node,
                                   .entry_valid = entry->valid_s,
                                   .attr_valid = entry->valid_s,
                                   .attr = encoded_attr(&entry->attr)};
}

void reply_entry(struct reply *reply, const struct entry *entry)
{
    const struct fuse_entry_out out = encoded_entry(entry);

    reply_append(reply, &out, sizeof(out));
}

void reply_attr(struct reply *reply, const struct stat *attr, unsigned valid_s)
{
    const struct fuse_attr_out out = {.attr_valid = valid_s, .attr = encoded_attr(attr)};

    reply_append(reply, &out, sizeof(out));
}

void reply_statfs(struct reply *reply, const struct statvfs *filesystem)
{
    const struct fuse_kstatfs out = {.blocks = filesystem->f_blocks,
                                     .bfree = filesystem->f_bfree,
                                     .bavail = filesystem->f_bavail,
                                     .files = filesystem->f_files,
                                     .ffree = filesystem->f_ffree,
                                     .bsize = (uint32_t)filesystem->f_bsize,
                                     .namelen = (uint32_t)filesystem->f_namemax,
                                     .frsize = (uint32_t)filesystem->f_frsize};

    reply_append(reply, &out, sizeof(out));
}

int reply_data(struct reply *reply, const void *data, ssize_t size)
{
    if (size < 0)
        return (int)size;
    reply->body = data;
    reply->size = (size_t)size;
    return 0;
}

size_t dirent_size(const char *name, bool with_attrs)
{
    return (with_attrs ? sizeof(struct fuse_entry_out) : 0) +
           FUSE_DIRENT_ALIGN(FUSE_NAME_OFFSET + strlen(name));
}

void dirent_encode(void *into, const char *name, bool with_attrs, const struct entry *entry,
                   uint64_t next)
{
    const struct fuse_dirent head = {.ino = entry->attr.st_ino,
                                     .off = next,
                                     .namelen = (uint32_t)strlen(name),
                                     .type = IFTODT(entry->attr.st_mode)};

    if (with_attrs) {
        const struct fuse_entry_out out = encoded_entry(entry);

        into = mempcpy(into, &out, sizeof(out));
    }
    /* strncpy() pads the name with zeros, as the protocol wants. */
    strncpy(mempcpy(into, &head, FUSE_NAME_OFFSET), name,
            dirent_size(name, false) - FUSE_NAME_OFFSET);
}
