#include "fs/observe/observer.h"

#include "base/text.h"
#include "fs/observe/tracer.h"
#include "fs/protocol/ids.h"
#include "fs/transport/calibration.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/param.h>

int observer_init(struct observer *observer)
{
    observer->shard = prof_shard_new(observer->all->profiler.recorder);
    observer->credit.cache = usage_cache_new(observer->all->profiler.attribution);
    return observer->shard && observer->credit.cache ? 0 : -ENOMEM;
}

static bool is_awaited(const struct message *message, bool caches_reads)
{
    if (message->opcode == FUSE_READ)
        return !message_is_read_ahead(message, caches_reads);
    return !message->is_write_back && message->opcode != FUSE_RELEASE &&
           message->opcode != FUSE_RELEASEDIR;
}

struct rehearsal *observe_receipt(struct observer *observer, const struct message *message,
                                  const struct receipt *receipt)
{
    struct prof_span *span = &observer->req->span;
    const struct prof_request request = {
        .op = message->opcode,
        .pid = message->caller.thread,
        .unique = message->unique,
        .node = message->node,
        .offset = message_is_transfer(message) ? message->offset : 0,
        .size = message_is_transfer(message) ? (uint32_t)message->size : 0,
        .is_awaited = is_awaited(message, observer->caches_reads),
        .woke_us = receipt->has_slept,
        .is_copied_unseen = !observer->times_copies,
    };

    observer->echo_received =
        message->node == CONTROL_ECHO_ID && message->opcode == FUSE_READ ? prof_ticks() : 0;
    prof_begin(span, observer->shard, &request, receipt->started);
    observer->credit.is_found = false;
    observer->reply_started = observer->trial.arrived_ns = 0;
    if (span->open && observer->all->times.is_open) {
        observer->log.count = 0;
        span->log = &observer->log;
        prof_log_stretch(span, (struct stretch){PROF_FUSE, span->started, span->ticks[PROF_FUSE]});
    }
    if (!is_control(message->node))
        return trial_enter(&observer->all->trial, observer->req, &observer->trial);
    prof_discard(span);
    return NULL;
}

static void list_as_slow(struct request *req, struct slow_list *list, const struct message *message)
{
    struct slow_request slow = {.op = message->opcode, .pid = message->caller.thread};
    char directory[SLOW_PATH_BYTES / 2], path[SLOW_PATH_BYTES];
    const char *name = message->name;
    char *printable;

    account_layers(&req->span, slow.layer_ns);
    slow.ended_ns = monotonic_ns();
    node_path(req->nodes, node_of(req, message->node), false, directory, sizeof(directory));
    snprintf(path, sizeof(path), "%s%s%s", directory, name || !directory[0] ? "/" : "",
             name ? name : "");
    printable = text_printable(path);
    snprintf(slow.path, sizeof(slow.path), "%.*s",
             printable ? (int)text_fitting(printable, sizeof(slow.path) - 1) : 1,
             printable ? printable : "?");
    free(printable);
    slow_add(list, &slow);
}

void observe_reply(struct observer *observer, const struct message *message)
{
    struct observers *all = observer->all;
    struct request *req = observer->req;
    struct prof_span *span = &req->span;
    uint64_t now;

    if (all->trace.is_open && !span->failed)
        tracer_note(&all->trace, req, message, observer->transport_ns);
    if (span->open)
        credit_find(&observer->credit, &all->senders, req, message);
    trial_leave(&all->trial, &observer->trial);
    now = prof_replying(span);
    if (observer->echo_received)
        calibration_echo_replying(all->profiler.calibration, message->unique,
                                  observer->echo_received);
    if (span->open && now >= span->started &&
        slow_would_list(&all->profiler.slow, prof_ticks_to_ns(now - span->started))) {
        list_as_slow(req, &all->profiler.slow, message);
        now = prof_ticks();
    }
    observer->reply_started = now;
}

/* Before prof_end(), so that whoever has seen the reply also finds the request credited. */
static void finish_span(struct observer *observer, struct prof_span *span)
{
    uint64_t ns[PROF_LAYERS];

    if (observer->reply_started)
        prof_replied(span, observer->reply_started);
    prof_finish(span, ns);
    if (!observer->credit.is_found)
        return;
    credit_add(&observer->credit, span, ns);
    if (span->log)
        tracer_note_times(&observer->all->times, observer->all->timed_requests++, span,
                          &observer->credit, ns);
    if (span->request.is_awaited)
        observer->transport_ns =
            ns[PROF_TOTAL] -
            MIN(ns[PROF_TOTAL], prof_ticks_to_ns(observer->reply_started - span->started));
}

void observe_end(struct observer *observer)
{
    struct prof_span *span = &observer->req->span;

    if (span->open)
        finish_span(observer, span);
    prof_end(span);
    if (observer->echo_received)
        calibration_echo_served(observer->all->profiler.calibration, span->request.offset,
                                prof_ticks_since(span->started));
}
