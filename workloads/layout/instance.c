#include "workloads/layout/instance.h"

#include "base/clock.h"
#include "base/pages.h"
#include "base/units.h"
#include "workloads/layout/pace.h"
#include "workloads/load/cores.h"
#include "workloads/load/pattern.h"
#include "workloads/load/program.h"
#include "workloads/scheme/folder.h"

#include <poll.h>
#include <string.h>
#include <sys/inotify.h>
#include <sys/param.h>
#include <sys/statfs.h>

/* A daemon that polls begins to do so after a few requests in a row. */
#define ROUSING_REQUESTS 4

static const char *cause_of(const struct instance *instance, int err)
{
    if (err == -EINTR)
        return "interrupted";
    if (*load_cause(instance->load))
        return load_cause(instance->load);
    if (err == JOB_WRONG_DATA)
        return "a read returned other data than was written";
    if (err == -EINVAL && instance->job.parameters.cache == CACHING_DIRECT)
        return "no O_DIRECT here; try the cache state 'cold'";
    return strerror(-err);
}

/* A program that finds its disk full may not say so, and an image is smaller than the user's disk.
 */
static int mention_image(const struct instance *instance, int err, struct error *error)
{
    struct error cause;

    if (!instance->site.image_bytes || job_is_interrupted ||
        (err != -ENOSPC && err != PROGRAM_FAILED))
        return err;
    cause = *error;
    return fail(error, err, "%s; if its image of %s was too small, give a larger --size",
                cause.text, format_bytes(instance->site.image_bytes).text);
}

static int explain(const struct instance *instance, int err, const char *doing, struct error *error)
{
    if (job_is_interrupted)
        err = -EINTR;
    if (err)
        fail(error, err, "%s: while %s: %s", instance->name, doing, cause_of(instance, err));
    return mention_image(instance, err, error);
}

static int run_hook(const struct instance *instance, const char *directory, const char *name,
                    const char *command, const atomic_bool *stop, struct error *error)
{
    const struct process_setup setup = {.argv = (const char *[]){"sh", "-c", command, NULL},
                                        .directory = directory,
                                        .environment = instance->job.environment};
    struct transcript transcript = {0};
    int err = *command && !*stop ? program_run(setup, false, stop, &transcript, error) : 0;

    transcript_release(&transcript);
    if (*command && *stop)
        err = fail(error, -EINTR, "interrupted");
    return mention_image(
        instance, fail_in(error, err, "%s: while running --%s", instance->name, name), error);
}

static int run_in_top(const struct instance *instance, const char *name, const char *command,
                      struct error *error)
{
    return run_hook(instance, instance->site.top.text, name, command, &job_is_interrupted, error);
}

int instance_prepare_place(const struct instance *instance, const char *command,
                           struct error *error)
{
    return run_hook(instance, instance->site.place, "prepare", command, &job_is_interrupted, error);
}

static int notify_site(const struct site *site, enum site_event event)
{
    return site->scheme && site->scheme->notify ? site->scheme->notify(site, event) : 0;
}

static int notify(const struct instance *instance, enum site_event event)
{
    const int err = notify_site(&instance->below.carrier, event);

    return err ? err : notify_site(&instance->site, event);
}

static int flush(const struct instance *instance)
{
    if (instance->is_beside_fuse)
        sync();
    return instance->site.scheme->flush(&instance->site);
}

int instance_begin_layout(struct instance *instance, struct job_memory *memory, struct error *error)
{
    int err = *instance->device_below ? modelled_disk_make(&instance->below, &instance->site,
                                                           instance->device_below, error)
                                      : 0;

    if (!err)
        err = instance->site.scheme->make(&instance->site, error);
    if (err)
        return fail_in(error, err, "%s", instance->name);
    return explain(
        instance,
        load_start(&instance->load, &instance->job, instance->site.top.text, memory, true),
        "laying out the files", error);
}

int instance_lay_out(struct instance *instance, struct error *error)
{
    struct pass_outcome outcome;
    const int err = explain(instance, load_pass(instance->load, (struct pass){0}, &outcome),
                            "laying out the files", error);

    return err ? err : !outcome.is_done;
}

void instance_end_job(struct instance *instance)
{
    load_finish(instance->load);
    instance->load = NULL;
}

int instance_end_layout(struct instance *instance, struct error *error)
{
    const struct scheme *scheme = instance->site.scheme;
    const char *top = instance->site.top.text;
    int err;

    instance_end_job(instance);
    err = scheme->reopen
              ? fail_in(error, scheme->reopen(&instance->site, error), "%s", instance->name)
              : 0;
    /* Only now, because mounting a source without keys reads the head of each file. */
    if (!err && scheme->is_scratch)
        err = explain(instance, scheme->evict(&instance->site), "laying out the files", error);
    if (!err)
        err = run_in_top(instance, "prepare", instance->hooks.prepare, error);
    instance->needs_stop = !err && !job_is_interrupted;
    if (!err)
        err = run_in_top(instance, "start", instance->hooks.start, error);
    if (err)
        return err;
    /* No side's turn is to pay for what the hooks wrote. */
    if (*instance->hooks.prepare || *instance->hooks.start)
        err = flush(instance);
    if (!err && scheme->is_scratch && instance->job.parameters.cache == CACHING_WARM)
        err = folder_warm(top);
    if (!err)
        err = notify(instance, SITE_READY);
    disk_watch_begin(&instance->disk, instance->site.place);
    /* The hooks, or the user, may have left files in the cache. */
    instance->has_worked = !instance->job.workload->uses_up_files;
    return explain(instance, err, "setting the cache and the device", error);
}

int instance_begin_job(struct instance *instance, struct job_memory *memory, struct error *error)
{
    instance->turns_taken = 0;
    instance->moved_bytes = 0;
    instance->tally = (struct tally){0};
    instance->probing = (struct probing){0};
    return explain(
        instance,
        load_start(&instance->load, &instance->job, instance->site.top.text, memory, false),
        "starting the load", error);
}

int instance_stop(struct instance *instance, struct error *error)
{
    if (!instance->needs_stop)
        return 0;
    job_is_abandoned = false;
    return run_hook(instance, instance->site.top.text, "stop", instance->hooks.stop,
                    &job_is_abandoned, error);
}

void instance_tear_down(struct instance *instance)
{
    modelled_disk_remove(&instance->below, &instance->site);
}

static enum flushing flushing_of(const struct job *job)
{
    return job->parameters.sync == SYNCING_NONE ? FLUSH_UNTIMED : job->workload->flushing;
}

static int renew_files(struct instance *instance)
{
    int err;

    /* A hook has put something of the user's there. */
    if (!instance->site.mount.daemon && is_mount_point(instance->site.top.text))
        return -EBUSY;
    folder_empty(instance->site.top.text, NULL);
    err = job_prepare(&instance->job, instance->site.top.text);
    return err ? err : flush(instance);
}

/*
 * Wakes the side's daemon, if it has one, on another core than its caller's. That is where the two
 * end up in a long run. Woken by the caller, it could share that core for a whole turn.
 */
static void rouse(const struct instance *instance, unsigned core)
{
    struct statfs ignored;

    core_bind(pthread_self(), core);
    for (int i = 0; i < ROUSING_REQUESTS; i++)
        statfs(instance->site.top.text, &ignored);
}

/* For a command's first turn. The watch ends with its first event, so it costs the work nothing. */
static int watch_top(const struct instance *instance)
{
    const int fd = instance->job.workload->is_command && !instance->site.scheme->observe &&
                           instance->turns_taken == 0
                       ? inotify_init1(IN_CLOEXEC | IN_NONBLOCK)
                       : -1;

    if (fd >= 0 && inotify_add_watch(fd, instance->site.top.text, IN_ALL_EVENTS | IN_ONESHOT) < 0)
        return close_after(fd, -1);
    return fd;
}

static bool has_event(int watch_fd)
{
    return poll(&(struct pollfd){.fd = watch_fd, .events = POLLIN}, 1, 0) > 0;
}

/* Adds the pass to `record`. */
static int run_pass(struct instance *instance, struct pass pass, struct pass_outcome *done,
                    struct turn_record *record)
{
    const enum flushing flushing = flushing_of(&instance->job);
    const int watch_fd = watch_top(instance);
    struct usage_mark mark;
    struct usage usage;
    int err;

    disk_watch_take(&instance->disk);
    usage_begin(&mark, instance->daemons, instance->below.carrier.mount.daemon,
                instance->is_beside_fuse);
    rouse(instance, pass.core + 1);
    err = notify(instance, SITE_TURN_BEGINS);
    if (!err)
        err = load_pass(instance->load, pass, done);
    core_release();
    if (instance->turns_taken == 0)
        instance->has_touched_top = watch_fd < 0 || has_event(watch_fd);
    if (!err && flushing == FLUSH_TIMED) {
        const uint64_t began_ns = monotonic_ns();

        err = flush(instance);
        done->flush_ns = monotonic_ns() - began_ns;
        done->ns += done->flush_ns;
    }
    usage = usage_since(&mark, instance->daemons);
    close_after(watch_fd, 0);
    usage.called_bytes -= (double)done->report.printed_bytes;
    turn_add_pass(record, &instance->job, done, usage, disk_watch_take(&instance->disk));
    if (!err)
        err = notify(instance, SITE_TURN_ENDS);
    return err || flushing != FLUSH_UNTIMED ? err : flush(instance);
}

/* Only long read-ahead and large requests take huge pages. The others have been kept warm. */
static void warm_memory_for(const struct instance *instance, struct pass turn)
{
    const struct job *job = &instance->job;
    const struct workload *workload = job->workload;
    const struct parameters *set = &job->parameters;
    const double seconds = (double)(turn.lead_in_ns + turn.length_ns) / NS_PER_S;
    const bool reads_ahead = !workload->is_random && workload->flushing == FLUSH_NOTHING;

    if (workload->pass_of && set->cache == CACHING_COLD &&
        (reads_ahead || set->block_size >= HUGE_PAGE_BYTES))
        warm_huge_pages(set->block_size * MIN(set->threads * workload->pass_of(job),
                                              most_operations_in(instance->pace, seconds)),
                        &job_is_interrupted);
}

/* Ends with the pass that comes closest to the turn's time. A cold job begins each one cold. */
static int run_passes(struct instance *instance, struct pass turn, struct turn_record *record)
{
    struct pass pass = turn;

    for (uint64_t began_ns = 0;;) {
        struct pass_outcome done = {0};
        int err = instance->has_worked && instance->job.parameters.cache == CACHING_COLD
                      ? instance->site.scheme->evict(&instance->site)
                      : 0;

        instance->has_worked = true;
        if (!began_ns) {
            warm_memory_for(instance, turn);
            began_ns = monotonic_ns();
        }
        if (!err)
            err = run_pass(instance, pass, &done, record);
        if (err || !done.is_used_up)
            return err;
        if (record->operations &&
            monotonic_ns() - began_ns + done.ns / 2 >=
                turn.lead_in_ns + (done.backlog_ns ? LONGEST_PACED_PASS : 1) * turn.length_ns)
            return 0;
        pass.backlog_ns = done.backlog_ns;
        pass.seed = random_next(&pass.seed);
        pass.lead_in_ns = turn.lead_in_ns - MIN(monotonic_ns() - began_ns, turn.lead_in_ns);
    }
}

/* Every side then works in the same pages of memory, however many sides there are. */
static int give_back_cache(const struct instance *instance)
{
    return instance->job.workload->pass_of && instance->job.parameters.cache == CACHING_COLD
               ? instance->site.scheme->evict(&instance->site)
               : 0;
}

int instance_take_turn(struct instance *instance, struct pass turn, struct turn_record *record,
                       struct error *error)
{
    int err =
        instance->has_worked && instance->job.workload->uses_up_files ? renew_files(instance) : 0;

    *record = (struct turn_record){0};
    if (!err && *instance->hooks.before) {
        err = run_in_top(instance, "before", instance->hooks.before, error);
        if (err)
            return err;
        instance->has_worked = true;
        /* The turn is not to pay for what the hook wrote. */
        err = flush(instance);
    }
    if (!err)
        err = run_passes(instance, turn, record);
    if (!err)
        err = give_back_cache(instance);
    instance->turns_taken++;
    instance->moved_bytes +=
        record->effort.bytes + 1e6 * record->report.bulk_mb_s * record->effort.seconds;
    return explain(instance, err, "running", error);
}

int instance_count_afresh(struct instance *instance, struct error *error)
{
    load_restart_meter(instance->load);
    return explain(instance, notify(instance, SITE_COUNT_AFRESH), "resetting its statistics",
                   error);
}
