/* The lines are those of docs/files.md. */
#include "fs/observe/tracer.h"

#include "fs/protocol/ids.h"
#include "prof/report/trace_events.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>
#include <unistd.h>

#define ESCAPED_BYTES (3 * PATH_MAX)

/* An event in the making. */
struct event {
    struct request *req;
    struct spool *spool;
    const struct message *message;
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
    char *what = NULL, *lines = NULL;
    va_list args;
    int length;

    va_start(args, format);
    length = vasprintf(&what, format, args);
    va_end(args);
    if (length >= 0) {
        length = asprintf(&lines, "%s# took %ju\n%ju %u %s\n", event->size_line,
                          (uintmax_t)event->took_ns / 1000, (uintmax_t)event->ended_ns / 1000,
                          event->message->caller.thread, what);
        free(what);
    }
    spool_put(event->spool, length < 0 || event->is_nameless ? NULL : lines, (size_t)length);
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
static struct word path_of(struct event *event, uint64_t ino, const char *name)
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

static void note_setattr(struct event *event, const char *path)
{
    const struct message *message = event->message;
    const unsigned fields = message->change.fields;

    if (fields & FATTR_SIZE)
        emit(event, "truncate %s %ju", path, (uintmax_t)message->size);
    if (fields & FATTR_MODE)
        emit(event, "chmod %s %u", path, message->mode & ALLPERMS);
    /* The kernel writes back the times of a file that it has just deleted, unasked. */
    if (!(fields & FATTR_SIZE) && (fields & (FATTR_ATIME | FATTR_MTIME)) && !event->is_nameless)
        emit(event, "utime %s", path);
}

/* Replaying has to know what to make for a name that is only looked up. */
static bool is_directory(const struct event *event, const char *shown)
{
    struct request *req = event->req;
    struct node *parent = node_of(req, event->message->node);
    const int fd = node_acquire(req, parent);
    const struct directory directory = node_directory(req, parent, fd);
    struct backing_stat attr;
    struct name name;
    bool found = fd >= 0 && name_find(req, &directory, shown, &name) == 0 &&
                 node_stat_child(req, fd, name.stored, &attr) == 0 && S_ISDIR(attr.st.st_mode);

    if (fd >= 0)
        node_release(req, parent);
    return found;
}

/* By now the node's latest name is the new one. */
static void note_link(struct event *event, const char *path)
{
    char old[PATH_MAX];

    node_path(event->req->nodes, node_of(event->req, event->message->other.node), true, old,
              sizeof(old));
    event->is_nameless |= old[0] != '/';
    emit(event, "link %s %s", escaped(old).text, path);
}

static void note_by_name(struct event *event, const char *path)
{
    const struct message *message = event->message;

    switch (message->opcode) {
    case FUSE_CREATE:
    case FUSE_MKDIR:
    case FUSE_MKNOD:
        emit(event, "%s %s %u",
             S_ISREG(message->mode)   ? "create"
             : S_ISDIR(message->mode) ? "mkdir"
                                      : "mkfifo",
             path, message->mode & ALLPERMS);
        break;
    case FUSE_SYMLINK:
        emit(event, "symlink %s %s", path, escaped(message->text).text);
        break;
    case FUSE_LINK:
        note_link(event, path);
        break;
    case FUSE_RENAME:
    case FUSE_RENAME2:
        emit(event, "rename %s %s %d", path,
             path_of(event, message->other.node, message->other.name).text, message->flags);
        break;
    case FUSE_UNLINK:
    case FUSE_RMDIR:
        emit(event, "%s %s", prof_op_name(message->opcode), path);
        break;
    default:
        emit(event, "%s %s", is_directory(event, message->name) ? "statdir" : "stat", path);
    }
}

static void note_by_node(struct event *event, const char *path)
{
    const struct message *message = event->message;
    const struct node *node = node_of(event->req, message->node);
    const uintmax_t offset = message->offset, bytes = event->req->span.bytes;
    const unsigned op = message->opcode;

    if (message_is_transfer(message)) {
        if (bytes)
            emit(event, "%s %s %ju %ju", prof_op_name(op), path, offset, bytes);
    } else if (op == FUSE_COPY_FILE_RANGE) {
        emit(event, "read %s %ju %ju", path, offset, bytes);
        emit(event, "write %s %ju %ju", path_of(event, message->other.node, NULL).text,
             (uintmax_t)message->other.offset, bytes);
    } else if (op == FUSE_FALLOCATE) {
        emit(event, "fallocate %s %ju %ju %d", path, offset, (uintmax_t)message->size,
             message->flags);
    } else if (op == FUSE_FSYNC) {
        emit(event, "%s %s", message->is_data_only ? "fdatasync" : "fsync", path);
    } else if (op == FUSE_OPEN || (op == FUSE_RELEASE && !event->is_nameless)) {
        if (op == FUSE_OPEN)
            snprintf(event->size_line, sizeof(event->size_line), "# size %ju\n",
                     (uintmax_t)node->reported_size);
        emit(event, "%s %s", op == FUSE_OPEN ? "open" : "close", path);
    } else if (op == FUSE_SETATTR) {
        note_setattr(event, path);
    } else if (op == FUSE_GETATTR || op == FUSE_READLINK) {
        emit(event, "%s %s", S_ISDIR(node->type) ? "statdir" : "stat", path);
    } else if ((op == FUSE_READDIR || op == FUSE_READDIRPLUS) && offset == 0) {
        emit(event, "readdir %s", path);
    }
}

void tracer_note(struct spool *trace, struct request *req, const struct message *message,
                 uint64_t transport_ns)
{
    const uint64_t now = prof_ticks(), node = message->node;
    struct event event = {
        .req = req,
        .spool = trace,
        .message = message,
        .ended_ns = spool_ns_at(trace, now),
        .took_ns = prof_ticks_to_ns(now - MIN(now, req->span.started)) + transport_ns,
    };

    if (!node || is_control(node) || (message->name && names_control(req, node, message->name)) ||
        (message->opcode == FUSE_GETATTR && node == FUSE_ROOT_ID))
        return;
    (message->name ? note_by_name : note_by_node)(&event,
                                                  path_of(&event, node, message->name).text);
}

void tracer_note_times(struct spool *times, uint64_t number, const struct prof_span *span,
                       const struct credit *credit, const uint64_t layer_ns[PROF_LAYERS])
{
    struct timed_request timed = {
        .size = sizeof(timed),
        .op = span->request.op,
        .number = number,
        .worker = (uint32_t)gettid(),
        .process_id = credit->process_id,
        .has_failed = span->failed,
        .stretch_count = span->log->count,
        .offset = span->request.offset,
        .bytes = span->bytes,
        .began_ns = spool_ns_at(times, span->started),
        .ended_ns = spool_ns_at(times, prof_ticks()),
    };

    for (size_t i = 0; i < MIN(span->log->count, MAX_STRETCHES); i++) {
        const struct stretch *stretch = &span->log->stretches[i];

        timed.stretches[i].layer = stretch->layer;
        timed.stretches[i].began_ns = spool_ns_at(times, stretch->from);
        timed.stretches[i].ns =
            spool_ns_at(times, stretch->from + stretch->ticks) - timed.stretches[i].began_ns;
    }
    memcpy(timed.layer_ns, layer_ns, sizeof(timed.layer_ns));
    memcpy(timed.process, credit->key.process, sizeof(timed.process));
    memcpy(timed.path, credit->path.text, strlen(credit->path.text));
    spool_put(times, &timed, sizeof(timed));
}
