/*
 * null_daemon MOUNTPOINT: a filesystem that does no work, and so shows what FUSE itself allows. It
 * has measfs's terms with the kernel and its way of waiting, so it gets the same requests as soon.
 * It keeps names and attributes in memory for good, drops what is written, and reads as garbage.
 */
#include "base/hash.h"
#include "fs/mount/handshake.h"
#include "prof/clock.h"

#include <errno.h>
#include <fuse_lowlevel.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/param.h>
#include <sys/sysinfo.h>

#define MAX_INODES (1 << 22)
#define POLL_US    100

/* Its place in the array is its node id. Entries are chained by their ids, newest first. */
struct inode {
    uint64_t parent;
    const char *name;
    uint64_t newest_child;
    uint64_t older_sibling;
    uint64_t next_in_bucket;
    mode_t mode; /* 0 once it is deleted */
    uint64_t size;
};

static struct inode inodes[MAX_INODES];
static uint64_t buckets[1 << 16];
static uint64_t last_id = FUSE_ROOT_ID;

static struct entry entry_of(uint64_t id)
{
    return (struct entry){id,
                          CACHE_SECONDS,
                          {.st_ino = id,
                           .st_mode = inodes[id].mode,
                           .st_nlink = 1,
                           .st_size = (off_t)inodes[id].size}};
}

/* The link to the entry that the request names, which holds 0 if there is none. */
static uint64_t *find(const struct message *in)
{
    uint64_t *link = &buckets[hash_bytes(in->node, in->name, strlen(in->name)) % COUNT_OF(buckets)];

    while (*link && (inodes[*link].parent != in->node || strcmp(inodes[*link].name, in->name) != 0))
        link = &inodes[*link].next_in_bucket;
    return link;
}

static int make(const struct message *in, struct reply *out)
{
    struct entry entry;

    if (in->is_tmpfile || last_id + 1 == MAX_INODES)
        return -EOPNOTSUPP;
    inodes[++last_id] = (struct inode){in->node, strdup(in->name), 0, inodes[in->node].newest_child,
                                       0,        in->mode,         0};
    inodes[in->node].newest_child = last_id;
    if (!inodes[last_id].name)
        abort();
    *find(in) = last_id;
    entry = entry_of(last_id);
    reply_entry(out, &entry);
    return 0;
}

/* An offset is the id of the entry before. */
static ssize_t list(const struct message *in, uint8_t *into)
{
    size_t used = 0;

    for (uint64_t id = in->offset ? inodes[in->offset].older_sibling
                                  : inodes[in->node].newest_child;
         id && used + dirent_size(inodes[id].name, true) <= in->size;
         id = inodes[id].older_sibling) {
        const struct entry entry = entry_of(id);

        if (!inodes[id].mode)
            continue;
        dirent_encode(into + used, inodes[id].name, true, &entry, id);
        used += dirent_size(inodes[id].name, true);
    }
    return (ssize_t)used;
}

static int serve(const struct message *in, struct reply *out, uint8_t *buffer)
{
    const struct open_answer opened = {
        .flags = in->opcode == FUSE_OPENDIR ? 0 : FOPEN_KEEP_CACHE | OPEN_NO_FLUSH};
    struct inode *inode = &inodes[in->node];
    struct entry entry;
    uint64_t *link;
    int err = 0;

    switch (in->opcode) {
    case FUSE_LOOKUP:
        entry = entry_of(*find(in));
        reply_entry(out, &entry);
        return 0;
    case FUSE_SETATTR:
    case FUSE_GETATTR:
        inode->size = in->change.fields & FATTR_SIZE ? in->size : inode->size;
        entry = entry_of(in->node);
        reply_attr(out, &entry.attr, CACHE_SECONDS);
        return 0;
    case FUSE_MKDIR:
        return make(in, out);
    case FUSE_CREATE:
    case FUSE_OPEN:
    case FUSE_OPENDIR:
        err = in->opcode == FUSE_CREATE ? make(in, out) : 0;
        reply_append(out, &opened, sizeof(opened));
        return err;
    case FUSE_UNLINK:
    case FUSE_RMDIR:
        link = find(in);
        inodes[*link].mode = 0;
        *link = inodes[*link].next_in_bucket;
        return 0;
    case FUSE_READDIRPLUS:
        return reply_data(out, buffer, list(in, buffer));
    case FUSE_READ:
        return reply_data(out, buffer,
                          (ssize_t)MIN(in->size, inode->size - MIN(inode->size, in->offset)));
    case FUSE_WRITE:
        inode->size = MAX(inode->size, in->offset + in->size);
        reply_append(out, &(struct fuse_write_out){.size = (uint32_t)in->size},
                     sizeof(struct fuse_write_out));
        return 0;
    case FUSE_STATFS:
        reply_statfs(out, &(struct statvfs){.f_bsize = 1 << 20,
                                            .f_frsize = 1 << 20,
                                            .f_blocks = 1 << 20,
                                            .f_bavail = 1 << 20,
                                            .f_namemax = NAME_MAX});
        return 0;
    case FUSE_GETXATTR:
        return strcmp(in->text, "security.selinux") == 0 ? -EOPNOTSUPP : -ENODATA;
    case FUSE_RELEASE:
    case FUSE_RELEASEDIR:
    case FUSE_FSYNC:
        return 0;
    default:
        return -ENOSYS;
    }
}

int main(int argc, char **argv)
{
    static _Alignas(IO_ALIGNMENT) uint8_t buffer[CHANNEL_BYTES];
    const struct fuse_lowlevel_ops none = {0};
    struct fuse_args args = FUSE_ARGS_INIT(1, argv);
    struct fuse_session *session = fuse_session_new(&args, &none, sizeof(none), NULL);
    struct queue queue = {
        .intake = &device_intake, .recall_fd = eventfd(0, 0), .caches_reads = true};
    struct channel channel = {.queue = &queue, .buffer = buffer};
    struct connection connection;
    struct receipt receipt;
    struct message in;
    struct reply out;
    struct error error;

    inodes[FUSE_ROOT_ID].mode = S_IFDIR | ACCESSPERMS;
    prof_clock_init(true);
    if (argc != 2 || !session || fuse_session_mount(session, argv[1]) != 0)
        return EXIT_FAILURE;
    queue.fuse_fd = fuse_session_fd(session);
    if (handshake(&connection, queue.fuse_fd, 0, &(struct options){.intake = INTAKE_DEVICE},
                  &error) != 0 ||
        !(queue.waiters = waiters_new(&queue, POLL_US, (unsigned)get_nprocs())))
        return EXIT_FAILURE;
    device_intake.open(&channel);
    while (device_intake.receive(&channel, &in, &receipt) == 0) {
        reply_clear(&out);
        out.error = serve(&in, &out, channel_data(&channel));
        device_intake.served(&channel, false);
        if (message_needs_reply(&in))
            device_intake.send(&channel, in.unique, &out);
    }
    return EXIT_SUCCESS;
}
