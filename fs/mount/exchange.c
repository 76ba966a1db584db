#include "fs/mount/exchange.h"

#include "base/text.h"
#include "fs/mount/ids.h"
#include "fs/mount/tracer.h"
#include "fs/transport/calibration.h"

#include <linux/fuse.h>
#include <stdlib.h>
#include <sys/param.h>

static struct prof_request describe(const struct fuse_in_header *header, enum cache_mode cache,
                                    bool woke_us)
{
    struct prof_request request = {
        .op = header->opcode,
        .pid = header->pid,
        .unique = header->unique,
        .node = header->nodeid,
        .is_awaited = header->opcode != FUSE_RELEASE && header->opcode != FUSE_RELEASEDIR,
        .woke_us = woke_us,
    };

    if (header->opcode == FUSE_READ) {
        const struct fuse_read_in *read = (const void *)&header[1];

        request.offset = read->offset;
        request.size = read->size;
        /* Through the cache, only a read of a page or two is sure not to be read-ahead. */
        request.is_awaited =
            cache == CACHE_NONE || (read->flags & O_DIRECT) || read->size <= 2 * BLOCK_BYTES;
    } else if (header->opcode == FUSE_WRITE) {
        const struct fuse_write_in *write = (const void *)&header[1];

        request.offset = write->offset;
        request.size = write->size;
        request.is_awaited = !(write->write_flags & FUSE_WRITE_CACHE);
    }
    return request;
}

/* Read before libfuse has the request: it clears the flags that it does not know. */
static bool drops_set_id(const struct fuse_in_header *header)
{
    const struct fuse_write_in *write = (const void *)&header[1];
    const struct fuse_setattr_in *setattr = (const void *)&header[1];

    return (header->opcode == FUSE_WRITE && (write->write_flags & FUSE_WRITE_KILL_SUIDGID)) ||
           (header->opcode == FUSE_SETATTR && (setattr->valid & FATTR_KILL_SUIDGID));
}

void exchange_begin(struct exchange *exchange, const struct fuse_in_header *header,
                    const struct receipt *receipt)
{
    struct request *req = &exchange->request;
    const struct prof_request described =
        describe(header, req->mount->options.cache, receipt->has_slept);

    exchange->header = header;
    exchange->is_with_intake = true;
    exchange->echo_received =
        header->nodeid == CONTROL_ECHO_ID && header->opcode == FUSE_READ ? prof_ticks() : 0;
    req->caller = (struct caller){.drops_set_id = drops_set_id(header)};
    prof_begin(&req->span, exchange->shard, &described, receipt->started);
    exchange->credit.is_found = false;
    if (req->span.open && req->mount->times.is_open) {
        exchange->log.count = 0;
        req->span.log = &exchange->log;
        prof_log_stretch(
            &req->span, (struct stretch){PROF_FUSE, req->span.started, req->span.ticks[PROF_FUSE]});
    }
    req->rehearsal = NULL;
    exchange->trial.arrived_ns = 0;
    if (is_control(header->nodeid))
        prof_discard(&req->span);
    else
        req->rehearsal = trial_enter(&req->mount->trial, &described, &exchange->trial);
}

/* The name in the request's directory that it is about, or NULL. */
static const char *name_in(const struct fuse_in_header *header)
{
    const char *start = (const char *)&header[1];

    switch (header->opcode) {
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
        start += sizeof(struct fuse_create_in);
        return strcmp(start, NAMELESS) == 0 ? NULL : start;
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

static void list_as_slow(struct request *req, const struct fuse_in_header *header)
{
    struct slow_request slow = {.op = header->opcode, .pid = header->pid};
    char directory[SLOW_PATH_BYTES / 2], path[SLOW_PATH_BYTES];
    const char *name = name_in(header);
    char *printable;

    account_layers(&req->span, slow.layer_ns);
    slow.ended_ns = monotonic_ns();
    node_path(req->nodes, node_of(req, header->nodeid), false, directory, sizeof(directory));
    snprintf(path, sizeof(path), "%s%s%s", directory, name || !directory[0] ? "/" : "",
             name ? name : "");
    printable = text_printable(path);
    snprintf(slow.path, sizeof(slow.path), "%.*s",
             printable ? (int)text_fitting(printable, sizeof(slow.path) - 1) : 1,
             printable ? printable : "?");
    free(printable);
    slow_add(&req->mount->profiler.slow, &slow);
}

static void leave_intake(struct exchange *exchange, bool may_be_queued)
{
    if (exchange->is_with_intake)
        intake_served(exchange->intake, may_be_queued);
    exchange->is_with_intake = false;
}

void exchange_replying(struct exchange *exchange)
{
    struct request *req = &exchange->request;
    struct profiler *profiler = &req->mount->profiler;
    struct prof_span *span = &req->span;
    uint64_t now;

    if (req->mount->trace.is_open && !span->failed)
        tracer_note(req, exchange->header, name_in(exchange->header), exchange->transport_ns);
    if (span->open)
        credit_find(&exchange->credit, req, exchange->header, name_in(exchange->header));
    trial_leave(&req->mount->trial, &exchange->trial);
    leave_intake(exchange, span->request.is_awaited && span->request.size);
    now = prof_replying(span);
    if (exchange->echo_received)
        calibration_echo_replying(profiler->calibration, span->request.unique,
                                  exchange->echo_received);
    if (span->open && now >= span->started &&
        slow_would_list(&profiler->slow, prof_ticks_to_ns(now - span->started))) {
        list_as_slow(req, exchange->header);
        now = prof_ticks();
    }
    exchange->reply_started = now;
}

int exchange_replied(struct exchange *exchange, int result)
{
    prof_replied(&exchange->request.span, exchange->reply_started);
    return result;
}

/* Before prof_end(), so that whoever has seen the reply also finds the request credited. */
static void finish_span(struct exchange *exchange)
{
    struct prof_span *span = &exchange->request.span;
    uint64_t ns[PROF_LAYERS];

    prof_finish(span, ns);
    if (!exchange->credit.is_found)
        return;
    credit_add(&exchange->credit, span, ns);
    if (span->log)
        tracer_note_times(&exchange->request, &exchange->credit, ns);
    if (span->request.is_awaited)
        exchange->transport_ns =
            ns[PROF_TOTAL] -
            MIN(ns[PROF_TOTAL], prof_ticks_to_ns(exchange->reply_started - span->started));
}

void exchange_end(struct exchange *exchange)
{
    struct request *req = &exchange->request;

    leave_intake(exchange, false);
    if (req->span.open)
        finish_span(exchange);
    prof_end(&req->span);
    if (exchange->echo_received)
        calibration_echo_served(req->mount->profiler.calibration, req->span.request.offset,
                                prof_ticks_since(req->span.started));
}
