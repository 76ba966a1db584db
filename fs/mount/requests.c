#include "fs/mount/requests.h"

#include "base/text.h"
#include "fs/mount/calibration.h"
#include "fs/mount/ids.h"

#include <linux/fuse.h>
#include <stdlib.h>

static _Thread_local struct {
    struct mount *mount;
    const struct fuse_in_header *header;
    uint64_t started;
    uint64_t echo_received; /* 0 unless it reads the echo file */
    uint32_t offered_flags;
    bool drops_set_id;
    bool is_awaited;
    struct intake *intake; /* until it has been told that the request is served */
} current;

static const void *arguments(void)
{
    return &current.header[1];
}

static struct prof_request describe(enum cache_mode cache, bool woke_us)
{
    const struct fuse_in_header *header = current.header;
    struct prof_request request = {
        .op = header->opcode,
        .pid = header->pid,
        .unique = header->unique,
        .node = header->nodeid,
        .is_awaited = header->opcode != FUSE_RELEASE && header->opcode != FUSE_RELEASEDIR,
        .woke_us = woke_us,
    };

    if (header->opcode == FUSE_READ) {
        const struct fuse_read_in *read = arguments();

        request.offset = read->offset;
        request.size = read->size;
        /* Through the cache, only a read of a page or two is sure not to be read-ahead. */
        request.is_awaited =
            cache == CACHE_NONE || (read->flags & O_DIRECT) || read->size <= 2 * BLOCK_BYTES;
    } else if (header->opcode == FUSE_WRITE) {
        const struct fuse_write_in *write = arguments();

        request.offset = write->offset;
        request.size = write->size;
        request.is_awaited = !(write->write_flags & FUSE_WRITE_CACHE);
    }
    return request;
}

/* Read before libfuse has the request: it clears the flags that it does not know. */
static void note_flags(void)
{
    const uint32_t opcode = current.header->opcode;
    const struct fuse_write_in *write = arguments();
    const struct fuse_setattr_in *setattr = arguments();
    const struct fuse_init_in *init = arguments();

    current.offered_flags = opcode == FUSE_INIT ? init->flags : 0;
    current.drops_set_id =
        (opcode == FUSE_WRITE && (write->write_flags & FUSE_WRITE_KILL_SUIDGID)) ||
        (opcode == FUSE_SETATTR && (setattr->valid & FATTR_KILL_SUIDGID));
}

void request_begin(struct mount *mount, struct intake *intake, struct prof_shard *shard,
                   const struct fuse_in_header *header, const struct receipt *receipt)
{
    struct prof_request request;

    current.mount = mount;
    current.header = header;
    current.intake = intake;
    current.started = receipt->started;
    note_flags();
    current.echo_received =
        header->nodeid == CONTROL_ECHO_ID && header->opcode == FUSE_READ ? prof_ticks() : 0;
    request = describe(mount->options.cache, receipt->has_slept);
    current.is_awaited = request.is_awaited;
    prof_begin(shard, &request, receipt->started);
    /* The tracer reads these even with profiling off. */
    prof_span.failed = false;
    prof_span.bytes = 0;
    if (is_control(header->nodeid))
        prof_discard();
}

/* The name in the request's directory that it is about, or NULL. */
static const char *name_in_request(void)
{
    const char *start = arguments();

    switch (current.header->opcode) {
    case FUSE_LOOKUP:
    case FUSE_UNLINK:
    case FUSE_RMDIR:
    case FUSE_SYMLINK:
        return start;
    case FUSE_MKNOD:
        return start + sizeof(struct fuse_mknod_in);
    case FUSE_MKDIR:
        return start + sizeof(struct fuse_mkdir_in);
    case FUSE_CREATE:
        return start + sizeof(struct fuse_create_in);
    case FUSE_LINK:
        return start + sizeof(struct fuse_link_in);
    case FUSE_RENAME:
        return start + sizeof(struct fuse_rename_in);
    case FUSE_RENAME2:
        return start + sizeof(struct fuse_rename2_in);
    default:
        return NULL;
    }
}

static void list_as_slow(struct mount *mount)
{
    struct slow_request slow = {.op = current.header->opcode, .pid = current.header->pid};
    char directory[SLOW_PATH_BYTES / 2], path[SLOW_PATH_BYTES];
    const char *name = name_in_request();
    char *printable;

    prof_time_so_far(slow.layer_ns);
    slow.ended_ns = monotonic_ns();
    node_path(&mount->nodes, node_of(mount, current.header->nodeid), false, directory,
              sizeof(directory));
    snprintf(path, sizeof(path), "%s%s%s", directory, name || !directory[0] ? "/" : "",
             name ? name : "");
    printable = text_printable(path);
    snprintf(slow.path, sizeof(slow.path), "%.*s",
             printable ? (int)text_fitting(printable, sizeof(slow.path) - 1) : 1,
             printable ? printable : "?");
    free(printable);
    slow_add(&mount->profiler.slow, &slow);
}

static void leave_intake(bool was_awaited)
{
    if (current.intake)
        intake_served(current.intake, was_awaited);
    current.intake = NULL;
}

uint64_t request_replying(void)
{
    struct profiler *profiler = &current.mount->profiler;
    uint64_t now;

    if (current.mount->tracer.is_on && !prof_span.failed)
        tracer_note(current.mount, current.header, name_in_request(), prof_span.bytes);
    leave_intake(current.is_awaited);
    now = prof_replying();
    if (current.echo_received)
        calibration_echo_replying(profiler->calibration, current.header->unique,
                                  current.echo_received);
    if (!prof_span.open || now < current.started ||
        !slow_would_list(&profiler->slow, prof_ticks_to_ns(now - current.started)))
        return now;
    list_as_slow(current.mount);
    return prof_enter();
}

void request_end(void)
{
    leave_intake(false);
    prof_end();
    if (current.echo_received)
        calibration_echo_served(current.mount->profiler.calibration,
                                ((const struct fuse_read_in *)arguments())->offset,
                                prof_ticks_since(current.started));
}

bool request_drops_set_id(void)
{
    return current.drops_set_id;
}

uint32_t request_offered_flags(void)
{
    return current.offered_flags;
}
