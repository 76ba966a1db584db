#include "workloads/layout/side.h"

#include "base/clock.h"
#include "base/units.h"
#include "workloads/load/cores.h"
#include "workloads/load/program.h"
#include "workloads/scheme/folder.h"

#include <poll.h>
#include <string.h>
#include <sys/inotify.h>
#include <sys/statfs.h>

/* A daemon that polls begins to do so after a few requests in a row. */
#define ROUSING_REQUESTS 4

static const char *cause_of(const struct side *side, int err)
{
    if (err == -EINTR)
        return "interrupted";
    if (*load_cause(side->load))
        return load_cause(side->load);
    if (err == JOB_WRONG_DATA)
        return "a read returned other data than was written";
    if (err == -EINVAL && side->job.is_direct)
        return "no O_DIRECT here; try the cache state 'cold'";
    return strerror(-err);
}

/* A program that finds its disk full may not say so, and an image is smaller than the user's disk.
 */
static int mention_image(const struct side *side, int err, struct error *error)
{
    struct error cause;

    if (!side->site.image_bytes || job_is_interrupted || (err != -ENOSPC && err != PROGRAM_FAILED))
        return err;
    cause = *error;
    return fail(error, err, "%s; if its image of %s was too small, give a larger --size",
                cause.text, format_bytes(side->site.image_bytes).text);
}

static int explain(const struct side *side, int err, const char *doing, struct error *error)
{
    if (job_is_interrupted)
        err = -EINTR;
    if (err)
        fail(error, err, "%s: while %s: %s", side->name, doing, cause_of(side, err));
    return mention_image(side, err, error);
}

static int run_hook(const struct side *side, const char *directory, const char *name,
                    const char *command, const atomic_bool *stop, struct error *error)
{
    const struct process_setup setup = {.argv = (const char *[]){"sh", "-c", command, NULL},
                                        .directory = directory,
                                        .environment = side->job.environment};
    struct transcript transcript = {0};
    int err = *command && !*stop ? program_run(setup, false, stop, &transcript, error) : 0;

    transcript_release(&transcript);
    if (*command && *stop)
        err = fail(error, -EINTR, "interrupted");
    return mention_image(side, fail_in(error, err, "%s: while running --%s", side->name, name),
                         error);
}

static int run_in_top(const struct side *side, const char *name, const char *command,
                      struct error *error)
{
    return run_hook(side, side->site.top.text, name, command, &job_is_interrupted, error);
}

int side_prepare_place(const struct side *side, struct error *error)
{
    return run_hook(side, side->site.place, "prepare", side->hooks.prepare, &job_is_interrupted,
                    error);
}

static int notify(const struct side *side, enum site_event event)
{
    return side->site.scheme->notify ? side->site.scheme->notify(&side->site, event) : 0;
}

static int flush(const struct side *side)
{
    if (side->is_beside_fuse)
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
    const struct scheme *scheme = side->site.scheme;
    const char *top = side->site.top.text;
    int err;

    load_finish(side->load);
    side->load = NULL;
    err = scheme->reopen ? fail_in(error, scheme->reopen(&side->site, error), "%s", side->name) : 0;
    /* Only now, because mounting a source without keys reads the head of each file. */
    if (!err && scheme->is_scratch)
        err = explain(side, scheme->evict(&side->site), "laying out the files", error);
    if (!err)
        err = run_in_top(side, "prepare", side->hooks.prepare, error);
    side->needs_stop = !err && !job_is_interrupted;
    if (!err)
        err = run_in_top(side, "start", side->hooks.start, error);
    if (err)
        return err;
    /* No side's turn is to pay for what the hooks wrote. */
    if (*side->hooks.prepare || *side->hooks.start)
        err = flush(side);
    if (!err && scheme->is_scratch && strcmp(side->job.parameters.cache, "warm") == 0)
        err = folder_warm(top);
    if (!err)
        err = notify(side, SITE_READY);
    if (!err)
        err = load_start(&side->load, &side->job, top, memory, false);
    return explain(side, err, "setting the cache and the device", error);
}

int side_stop(struct side *side, struct error *error)
{
    load_finish(side->load);
    side->load = NULL;
    if (!side->needs_stop)
        return 0;
    job_is_abandoned = false;
    return run_hook(side, side->site.top.text, "stop", side->hooks.stop, &job_is_abandoned, error);
}

void side_tear_down(struct side *side)
{
    side->site.scheme->remove(&side->site);
}

static enum flushing flushing_of(const struct job *job)
{
    return strcmp(job->parameters.sync, "none") == 0 ? FLUSH_UNTIMED : job->workload->flushing;
}

static int renew_files(struct side *side)
{
    int err;

    /* A hook has put something of the user's there. */
    if (!side->site.mount.daemon && is_mount_point(side->site.top.text))
        return -EBUSY;
    folder_empty(side->site.top.text, NULL);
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

/* For a command's first turn. The watch ends with its first event, so it costs the work nothing. */
static int watch_top(const struct side *side)
{
    const int fd =
        side->job.workload->is_command && !side->site.scheme->observe && side->turns_taken == 0
            ? inotify_init1(IN_CLOEXEC | IN_NONBLOCK)
            : -1;

    if (fd >= 0 && inotify_add_watch(fd, side->site.top.text, IN_ALL_EVENTS | IN_ONESHOT) < 0)
        return close_after(fd, -1);
    return fd;
}

static bool has_event(int watch_fd)
{
    return poll(&(struct pollfd){.fd = watch_fd, .events = POLLIN}, 1, 0) > 0;
}

static int run_turn(struct side *side, struct turn turn, struct turn_outcome *done,
                    struct usage *usage)
{
    const enum flushing flushing = flushing_of(&side->job);
    const int watch_fd = watch_top(side);
    struct usage_mark mark;
    int err;

    usage_begin(&mark, side->daemons, side->is_beside_fuse);
    rouse(side, turn.core + 1);
    err = notify(side, SITE_TURN_BEGINS);
    if (!err)
        err = load_turn(side->load, turn, done);
    core_release();
    if (side->turns_taken++ == 0)
        side->has_touched_top = watch_fd < 0 || has_event(watch_fd);
    if (!err && flushing == FLUSH_TIMED) {
        const uint64_t began_ns = monotonic_ns();

        err = flush(side);
        done->flush_ns = monotonic_ns() - began_ns;
        done->ns += done->flush_ns;
    }
    *usage = usage_since(&mark, side->daemons);
    close_after(watch_fd, 0);
    usage->called_bytes -= (double)done->report.printed_bytes;
    if (!err)
        err = notify(side, SITE_TURN_ENDS);
    return err || flushing != FLUSH_UNTIMED ? err : flush(side);
}

/* A turn that gave its own throughput weighs as much as any other, however long it ran. */
static struct side_outcome outcome_of(const struct job *job, const struct turn_outcome *done,
                                      struct usage usage)
{
    const double seconds = (double)done->ns / NS_PER_S, rate = done->report.rate;
    const double amount = job_amount(job, (double)done->operations, (double)done->bytes);
    const double lead_in =
        job_amount(job, (double)done->lead_in_operations, (double)done->lead_in_bytes);

    return (struct side_outcome){
        .work = rate > 0 ? (struct work){rate, 1} : (struct work){amount, seconds},
        .seconds = seconds,
        .flush_ns = done->flush_ns,
        .operations = done->operations,
        .usage = usage,
        .cpu_work = amount + lead_in > 0 ? amount + lead_in
                                         : rate * (double)(done->ns - done->flush_ns) / NS_PER_S,
        .report = done->report,
    };
}

int side_take_turn(struct side *side, struct turn turn, struct side_outcome *outcome,
                   struct error *error)
{
    struct turn_outcome done = {0};
    int err = side->has_worked && side->job.workload->uses_up_files ? renew_files(side) : 0;
    struct usage usage = {0};

    if (!err && *side->hooks.before) {
        err = run_in_top(side, "before", side->hooks.before, error);
        if (err)
            return err;
        /* The turn is not to pay for what the hook wrote. */
        err = flush(side);
    }
    if (!err && side->job.stays_cold)
        err = drop_caches(side);
    /* Nothing has been read ahead yet, and a small file would be used up by the lead-in. */
    if (!side->has_worked)
        turn.lead_in_ns = 0;
    side->has_worked = true;
    if (!err)
        err = run_turn(side, turn, &done, &usage);
    if (!err && done.has_read_all && !side->job.stays_cold)
        err = drop_caches(side);
    *outcome = outcome_of(&side->job, &done, usage);
    return explain(side, err, "running", error);
}

void side_count_turn(struct side *side, const struct side_outcome *outcome, bool follows_itself)
{
    struct tally *tally = &side->tally;

    batch_add(&tally->turns, outcome->work, follows_itself);
    tally->seconds += outcome->seconds;
    tally->usage = usage_plus(tally->usage, outcome->usage, 1);
    tally->cpu_work += outcome->cpu_work;
    tally->rounding += outcome->report.rounding;
    for (size_t i = 0; i < MAX_FIGURES; i++)
        tally->figures[i] += outcome->report.figures[i];
}

int side_start_afresh(struct side *side, struct error *error)
{
    int err = side->job.is_cold && !side->job.workload->uses_up_files ? drop_caches(side) : 0;

    load_restart_meter(side->load);
    if (!err)
        err = notify(side, SITE_COUNT_AFRESH);
    return explain(side, err, "setting the cache and the device", error);
}
