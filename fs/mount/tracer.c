/* The lines are those of docs/files.md. */
#include "fs/mount/tracer.h"

#include "fs/mount/ids.h"
#include "prof/report/trace_events.h"

#include <linux/fuse.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>
#include <unistd.h>

#define ESCAPED_BYTES (3 * PATH_MAX)

/* An event in the making. */
struct event {
    struct request *req;
    const struct fuse_in_header *header;
    uint64_t ended_ns;
    uint64_t took_ns;
    char size_line[32]; /* for an open */
    bool is_nameless;   /* a file that it is about has no path, or too long a one */
};

struct word {
    char text[ESCAPED_BYTES];
};

/* What version 1 has no column for stands in comments, which older readers pass over. */
PRINTF_LIKE(2) static void emit(struct event *event, const char *format, ...)
{
    struct outbox *outbox = &event->req->mount->trace;
    char *what = NULL, *lines = NULL;
    va_list args;
    int length;

    va_start(args, format);
    length = vasprintf(&what, format, args);
    va_end(args);
    if (length >= 0) {
        length = asprintf(&lines, "%s# took %ju\n%ju %u %s\n", event->size_line,
                          (uintmax_t)event->took_ns / 1000, (uintmax_t)event->ended_ns / 1000,
                          event->header->pid, what);
        free(what);
    }
    outbox_put(outbox, length < 0 || event->is_nameless ? NULL : lines, (size_t)length);
    if (length >= 0)
        free(lines);
    /* A request with two lines took its time once. */
    event->took_ns = 0;
}

static struct word escaped(const char *text)
{
    struct word word;
    char *end = word.text;

    for (const unsigned char *byte = (const unsigned char *)text; *byte; byte++) {
        if (*byte > ' ' && *byte <= '~' && *byte != '%')
            *end++ = (char)*byte;
        else
            end += snprintf(end, 4, "%%%02x", *byte);
    }
    *end = '\0';
    return word;
}

/* `name` may be NULL. */
static struct word path_of(struct event *event, fuse_ino_t ino, const char *name)
{
    char path[PATH_MAX] = "...";
    size_t length;

    if (!is_control(ino))
        node_path(event->req->nodes, node_of(event->req, ino), false, path, sizeof(path));
    length = strlen(path);
    if (name || length == 0)
        length += (size_t)snprintf(path + length, sizeof(path) - length, "/%s", name ? name : "");
    event->is_nameless |= path[0] != '/' || length >= sizeof(path);
    return escaped(path);
}

static void note_setattr(struct event *event, const char *path, const struct fuse_setattr_in *in)
{
    if (in->valid & FATTR_SIZE)
        emit(event, "truncate %s %ju", path, (uintmax_t)in->size);
    if (in->valid & FATTR_MODE)
        emit(event, "chmod %s %u", path, in->mode & ALLPERMS);
    /* The kernel writes back the times of a file that it has just deleted, unasked. */
    if (!(in->valid & FATTR_SIZE) && (in->valid & (FATTR_ATIME | FATTR_MTIME)) &&
        !event->is_nameless)
        emit(event, "utime %s", path);
}

/* Replaying has to know what to make for a name that is only looked up. */
static bool is_directory(const struct event *event, const char *name)
{
    struct request *req = event->req;
    struct node *parent = node_of(req, event->header->nodeid);
    const int fd = node_acquire(req, parent);
    struct backing_stat attr;
    bool found = fd >= 0 && node_stat_child(req, fd, name, &attr) == 0 && S_ISDIR(attr.st.st_mode);

    if (fd >= 0)
        node_release(req, parent);
    return found;
}

/* The requests that name something in a directory. A second name follows the first. */
static void note_by_name(struct event *event, const char *path, const char *name, const void *in)
{
    const struct fuse_rename2_in *rename = in;
    const struct fuse_mknod_in *mknod = in;
    const char *second = name + strlen(name) + 1;

    switch (event->header->opcode) {
    case FUSE_CREATE:
        emit(event, "create %s %u", path, ((const struct fuse_create_in *)in)->mode & ALLPERMS);
        break;
    case FUSE_MKDIR:
        emit(event, "mkdir %s %u", path, ((const struct fuse_mkdir_in *)in)->mode & ALLPERMS);
        break;
    case FUSE_MKNOD:
        emit(event, "%s %s %u", S_ISREG(mknod->mode) ? "create" : "mkfifo", path,
             mknod->mode & ALLPERMS);
        break;
    case FUSE_SYMLINK:
        emit(event, "symlink %s %s", path, escaped(second).text);
        break;
    case FUSE_RENAME:
    case FUSE_RENAME2:
        emit(event, "rename %s %s %u", path, path_of(event, rename->newdir, second).text,
             event->header->opcode == FUSE_RENAME2 ? rename->flags : 0);
        break;
    case FUSE_UNLINK:
    case FUSE_RMDIR:
        emit(event, "%s %s", prof_op_name(event->header->opcode), path);
        break;
    default:
        emit(event, "%s %s", is_directory(event, name) ? "statdir" : "stat", path);
    }
}

static void note_by_node(struct event *event, const char *path, const void *in, uintmax_t bytes)
{
    const struct fuse_copy_file_range_in *copy = in;
    const struct fuse_fallocate_in *allocate = in;
    const struct fuse_read_in *read = in; /* a write and a listing begin alike */
    const unsigned op = event->header->opcode;

    if (op == FUSE_READ || op == FUSE_WRITE) {
        if (bytes)
            emit(event, "%s %s %ju %ju", prof_op_name(op), path, (uintmax_t)read->offset, bytes);
    } else if (op == FUSE_COPY_FILE_RANGE) {
        emit(event, "read %s %ju %ju", path, (uintmax_t)copy->off_in, bytes);
        emit(event, "write %s %ju %ju", path_of(event, copy->nodeid_out, NULL).text,
             (uintmax_t)copy->off_out, bytes);
    } else if (op == FUSE_FALLOCATE) {
        emit(event, "fallocate %s %ju %ju %u", path, (uintmax_t)allocate->offset,
             (uintmax_t)allocate->length, allocate->mode);
    } else if (op == FUSE_FSYNC) {
        emit(event, "%s %s",
             ((const struct fuse_fsync_in *)in)->fsync_flags & 1 ? "fdatasync" : "fsync", path);
    } else if (op == FUSE_OPEN || (op == FUSE_RELEASE && !event->is_nameless)) {
        if (op == FUSE_OPEN)
            snprintf(event->size_line, sizeof(event->size_line), "# size %ju\n",
                     (uintmax_t)node_of(event->req, event->header->nodeid)->reported_size);
        emit(event, "%s %s", op == FUSE_OPEN ? "open" : "close", path);
    } else if (op == FUSE_SETATTR) {
        note_setattr(event, path, in);
    } else if (op == FUSE_GETATTR || op == FUSE_READLINK) {
        emit(event, "%s %s",
             S_ISDIR(node_of(event->req, event->header->nodeid)->type) ? "statdir" : "stat", path);
    } else if ((op == FUSE_READDIR || op == FUSE_READDIRPLUS) && read->offset == 0) {
        emit(event, "readdir %s", path);
    }
}

void tracer_note(struct request *req, const struct fuse_in_header *header, const char *name,
                 uint64_t transport_ns)
{
    const uint64_t now = prof_ticks();
    struct event event = {
        .req = req,
        .header = header,
        .ended_ns = outbox_ns_at(&req->mount->trace, now),
        .took_ns = prof_ticks_to_ns(now - MIN(now, req->span.started)) + transport_ns,
    };
    const void *in = &header[1];

    if (is_control(header->nodeid) || (name && names_control(req, header->nodeid, name)) ||
        (header->opcode == FUSE_GETATTR && header->nodeid == FUSE_ROOT_ID))
        return;
    if (header->opcode == FUSE_LINK) {
        char old[PATH_MAX];

        /* By now the node's latest name is the new one. */
        node_path(req->nodes, node_of(req, ((const struct fuse_link_in *)in)->oldnodeid), true, old,
                  sizeof(old));
        event.is_nameless = old[0] != '/';
        emit(&event, "link %s %s", escaped(old).text, path_of(&event, header->nodeid, name).text);
    } else if (name) {
        note_by_name(&event, path_of(&event, header->nodeid, name).text, name, in);
    } else {
        note_by_node(&event, path_of(&event, header->nodeid, NULL).text, in, req->span.bytes);
    }
}

void tracer_note_times(struct request *req, const struct credit *credit,
                       const uint64_t layer_ns[PROF_LAYERS])
{
    struct outbox *outbox = &req->mount->times;
    const struct prof_span *span = &req->span;
    struct timed_request timed = {
        .size = sizeof(timed),
        .op = span->request.op,
        .number = req->mount->timed_requests++,
        .worker = (uint32_t)gettid(),
        .process_id = credit->process_id,
        .has_failed = span->failed,
        .stretch_count = span->log->count,
        .offset = span->request.offset,
        .bytes = span->bytes,
        .began_ns = outbox_ns_at(outbox, span->started),
        .ended_ns = outbox_ns_at(outbox, prof_ticks()),
    };

    for (size_t i = 0; i < MIN(span->log->count, MAX_STRETCHES); i++) {
        const struct stretch *stretch = &span->log->stretches[i];

        timed.stretches[i].layer = stretch->layer;
        timed.stretches[i].began_ns = outbox_ns_at(outbox, stretch->from);
        timed.stretches[i].ns =
            outbox_ns_at(outbox, stretch->from + stretch->ticks) - timed.stretches[i].began_ns;
    }
    memcpy(timed.layer_ns, layer_ns, sizeof(timed.layer_ns));
    memcpy(timed.process, credit->key.process, sizeof(timed.process));
    memcpy(timed.path, credit->path.text, strlen(credit->path.text));
    outbox_put(outbox, &timed, sizeof(timed));
}
