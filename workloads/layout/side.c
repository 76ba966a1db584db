#include "workloads/layout/side.h"

#include "base/clock.h"
#include "base/process.h"
#include "workloads/load/cores.h"
#include "workloads/scheme/folder.h"

#include <string.h>
#include <sys/statfs.h>

/* A daemon that polls begins to do so after a few requests in a row. */
#define ROUSING_REQUESTS 4

static const char *cause_of(const struct job *job, int err)
{
    if (err == JOB_WRONG_DATA)
        return "a read returned other data than was written";
    if (err == -ECHILD)
        return "its program failed";
    if (err == -EINTR)
        return "interrupted";
    if (err == -EINVAL && job->is_direct)
        return "no O_DIRECT here; try the cache state 'cold'";
    return strerror(-err);
}

static int explain(const struct side *side, int err, const char *doing, struct error *error)
{
    if (job_is_interrupted)
        err = -EINTR;
    return err ? fail(error, err, "%s: while %s: %s", side->name, doing, cause_of(&side->job, err))
               : 0;
}

static int run_hook(const struct side *side, const char *directory, const char *command,
                    const char *doing, struct error *error)
{
    const pid_t child =
        *command ? process_start(&(struct process_setup){
                       .argv = (const char *[]){"sh", "-c", command, NULL}, .directory = directory})
                 : 0;
    const int status = child <= 0 ? child : process_wait(child, &job_is_interrupted);

    return explain(side, status > 0 ? -ECHILD : status, doing, error);
}

int side_prepare_place(const struct side *side, struct error *error)
{
    return run_hook(side, side->site.place, side->hooks.prepare, "running --prepare", error);
}

static int notify(const struct side *side, enum site_event event)
{
    return side->site.scheme->notify ? side->site.scheme->notify(&side->site, event) : 0;
}

static int flush(const struct side *side)
{
    if (side->flushes_everything)
        sync();
    return side->site.scheme->flush(&side->site);
}

int side_begin_layout(struct side *side, struct job_memory *memory, struct error *error)
{
    const int err = side->site.scheme->make(&side->site, error);

    if (err)
        return fail_in(error, err, "%s", side->name);
    return explain(side, load_start(&side->load, &side->job, side->site.top.text, memory, true),
                   "laying out the files", error);
}

int side_lay_out(struct side *side, struct error *error)
{
    struct turn_outcome outcome;
    const int err = explain(side, load_turn(side->load, (struct turn){0}, &outcome),
                            "laying out the files", error);

    return err ? err : !outcome.is_done;
}

int side_end_layout(struct side *side, struct job_memory *memory, struct error *error)
{
    const char *top = side->site.top.text;
    int err;

    load_finish(side->load);
    side->load = NULL;
    err = fail_in(error, side->site.scheme->reopen(&side->site, error), "%s", side->name);
    if (!err)
        err = run_hook(side, top, side->hooks.prepare, "running --prepare", error);
    if (err)
        return err;
    if (side->site.scheme->is_scratch && strcmp(side->job.parameters.cache, "warm") == 0)
        err = folder_warm(top);
    if (!err)
        err = notify(side, SITE_READY);
    if (!err)
        err = load_start(&side->load, &side->job, top, memory, false);
    return explain(side, err, "setting the cache and the device", error);
}

void side_tear_down(struct side *side)
{
    load_finish(side->load);
    side->load = NULL;
    side->site.scheme->remove(&side->site);
}

static enum flushing flushing_of(const struct job *job)
{
    return strcmp(job->parameters.sync, "none") == 0 ? FLUSH_UNTIMED : job->workload->flushing;
}

static int renew_files(struct side *side)
{
    int err;

    folder_empty(side->site.top.text);
    err = job_prepare(&side->job, side->site.top.text);
    return err ? err : flush(side);
}

static int drop_caches(struct side *side)
{
    side->has_worked = false;
    return side->site.scheme->evict(&side->site);
}

/*
 * Wakes the side's daemon, if it has one, on another core than its caller's. That is where the two
 * end up in a long run. Woken by the caller, it could share that core for a whole turn.
 */
static void rouse(const struct side *side, unsigned core)
{
    struct statfs ignored;

    core_bind(pthread_self(), core);
    for (int i = 0; i < ROUSING_REQUESTS; i++)
        statfs(side->site.top.text, &ignored);
}

static int run_turn(struct side *side, struct turn turn, struct turn_outcome *done)
{
    const enum flushing flushing = flushing_of(&side->job);
    int err;

    rouse(side, turn.core + 1);
    err = notify(side, SITE_TURN_BEGINS);
    if (!err)
        err = load_turn(side->load, turn, done);
    core_release();
    if (!err && flushing == FLUSH_TIMED) {
        const uint64_t began_ns = monotonic_ns();

        err = flush(side);
        done->flush_ns = monotonic_ns() - began_ns;
        done->ns += done->flush_ns;
    }
    if (!err)
        err = notify(side, SITE_TURN_ENDS);
    return err || flushing != FLUSH_UNTIMED ? err : flush(side);
}

int side_take_turn(struct side *side, struct turn turn, struct side_outcome *outcome,
                   struct error *error)
{
    struct turn_outcome done = {0};
    int err = side->has_worked && side->job.workload->uses_up_files ? renew_files(side) : 0;
    double seconds;

    if (!err && *side->hooks.before) {
        err = run_hook(side, side->site.top.text, side->hooks.before, "running --before", error);
        if (err)
            return err;
        /* The turn is not to pay for what the hook wrote. */
        err = flush(side);
    }
    /* Nothing has been read ahead yet, and a small file would be used up by the lead-in. */
    if (!side->has_worked)
        turn.lead_in_ns = 0;
    side->has_worked = true;
    if (!err)
        err = run_turn(side, turn, &done);
    if (!err && done.has_read_all)
        err = drop_caches(side);
    seconds = (double)done.ns / NS_PER_S;
    *outcome = (struct side_outcome){
        {done.reported_mb_s > 0
             ? done.reported_mb_s * seconds
             : job_amount(&side->job, (double)done.operations, (double)done.bytes),
         seconds},
        done.flush_ns,
        done.operations};
    return explain(side, err, "running", error);
}

int side_start_afresh(struct side *side, struct error *error)
{
    int err = side->job.is_cold && !side->job.workload->uses_up_files ? drop_caches(side) : 0;

    load_restart_meter(side->load);
    if (!err)
        err = notify(side, SITE_COUNT_AFRESH);
    return explain(side, err, "setting the cache and the device", error);
}
