#include "workloads/paired/side.h"

#include "base/clock.h"
#include "base/process.h"

#include "workloads/load/cores.h"

#include <string.h>
#include <sys/statfs.h>

/* A daemon that polls begins to do so after a few requests in a row. */
#define ROUSING_REQUESTS 4

bool takes_direct_io(const char *directory)
{
    const int fd = open(directory, O_TMPFILE | O_RDWR | O_DIRECT | O_CLOEXEC, 0600);

    /* A filesystem without O_TMPFILE may well have O_DIRECT. */
    return close_after(fd, fd >= 0 || errno != EINVAL);
}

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

/* A side that is not mounted only learns where its top is. */
static int mount_with(struct side *side, const char *options, struct error *error)
{
    char all[256];
    int err = 0;

    snprintf(all, sizeof(all), "%s%s%s%s%s", options, *side->more_options ? "," : "",
             side->more_options, *side->cipher ? ",encrypt,cipher=" : "", side->cipher);
    if (side->is_mounted)
        err = fail_in(error, stage_mount(&side->stage, all, error), "%s", side->name);
    side->top = stage_top(&side->stage);
    return err;
}

static int run_shell(const struct side *side, const char *command)
{
    const pid_t child = process_start(
        &(struct process_setup){.argv = (const char *[]){"sh", "-c", command, NULL},
                                .directory = side->load ? side->top.text : side->place});
    const int status = child < 0 ? child : process_wait(child, &job_is_interrupted);

    return status > 0 ? -ECHILD : status;
}

int side_prepare(const struct side *side, const char *command, struct error *error)
{
    return explain(side, run_shell(side, command), "running --prepare", error);
}

/* On a mount of its own, so that the one that is measured begins with nothing cached. */
int side_begin_layout(struct side *side, struct job_memory *memory, struct error *error)
{
    int err;

    snprintf(side->top.text, sizeof(side->top.text), "%s", side->place);
    if (side->works_in_place)
        return 0;
    err = fail_in(error, stage_make(&side->stage, side->place, error), "%s", side->name);
    if (!err)
        err = mount_with(side, "profile=off,cache=none", error);
    if (err)
        return err;
    /* The first encrypted file makes the key, which no turn should pay for. */
    if (side->is_mounted && stage_write(&side->stage, "mnt/first", O_CREAT, "", 0) == 0)
        unlink(stage_path(&side->stage, "mnt/first").text);
    err = load_start_preparing(&side->load, &side->job, side->top.text, memory);
    return explain(side, err, "laying out the files", error);
}

int side_lay_out(struct side *side, struct error *error)
{
    struct turn_outcome outcome = {.is_done = true};
    const int err =
        explain(side, side->load ? load_turn(side->load, (struct turn){0}, &outcome) : 0,
                "laying out the files", error);

    return err ? err : !outcome.is_done;
}

static int control(const struct side *side, const char *verb, const char *argument)
{
    return side->is_mounted ? stage_control(&side->stage, verb, argument) : 0;
}

static int sync_filesystem(const char *directory)
{
    const int fd = open(directory, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

    return close_after(fd, errno_unless(fd >= 0 && syncfs(fd) == 0));
}

/* syncfs() does not pass through FUSE. fsync() does, and so it also empties a modelled device. */
static int flush(const struct side *side)
{
    int err = sync_filesystem(side->top.text), fd;

    if (!err && side->is_mounted)
        err = sync_filesystem(side->stage.folder);
    if (side->flushes_everything)
        sync();
    fd = open(side->top.text, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return close_after(fd, err ? err : errno_unless(fd >= 0 && (!fsync(fd) || errno == EINVAL)));
}

static int remount(struct side *side, struct error *error)
{
    int err;

    load_finish(side->load);
    side->load = NULL;
    err = explain(side, child_mount_stop(&side->stage.mount, NULL), "laying out the files", error);
    if (!err)
        err = mount_with(side, side->job.is_direct ? "cache=none,backing_direct" : "cache=auto",
                         error);
    /* Only now, because mounting a source without keys reads the head of each file. */
    return err ? err
               : explain(side, stage_evict_source(&side->stage), "laying out the files", error);
}

int side_end_layout(struct side *side, struct job_memory *memory, struct error *error)
{
    int err = side->works_in_place ? 0 : remount(side, error);

    if (err)
        return err;
    if (!side->works_in_place && strcmp(side->job.parameters.cache, "warm") == 0)
        err = stage_warm(&side->stage);
    if (!err && *side->device)
        err = control(side, "device", side->device);
    if (!err)
        err = load_start(&side->load, &side->job, side->top.text, memory);
    return explain(side, err, "setting the cache and the device", error);
}

void side_tear_down(struct side *side)
{
    load_finish(side->load);
    side->load = NULL;
    stage_remove(&side->stage);
}

static enum flushing flushing_of(const struct job *job)
{
    return strcmp(job->parameters.sync, "none") == 0 ? FLUSH_UNTIMED : job->workload->flushing;
}

static int renew_files(struct side *side)
{
    int err;

    stage_empty(&side->stage);
    err = job_prepare(&side->job, side->top.text);
    return err ? err : flush(side);
}

static int drop_caches(struct side *side)
{
    side->has_worked = false;
    return stage_evict(&side->stage);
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
        statfs(side->top.text, &ignored);
}

/* The mount's statistics run during the turn alone, or they would take others' turns for pauses. */
static int run_turn(struct side *side, struct turn turn, struct turn_outcome *done)
{
    const enum flushing flushing = flushing_of(&side->job);
    int err;

    rouse(side, turn.core + 1);
    err = control(side, "profile", "on");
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
        err = control(side, "profile", "off");
    return err || flushing != FLUSH_UNTIMED ? err : flush(side);
}

/* What the command writes is flushed, so that the turn does not pay for it. */
static int precede_turn(const struct side *side, struct error *error)
{
    const int err = run_shell(side, side->before_turn);

    return explain(side, err ? err : flush(side), "running --before", error);
}

int side_take_turn(struct side *side, struct turn turn, struct side_outcome *outcome,
                   struct error *error)
{
    struct turn_outcome done = {0};
    int err = side->has_worked && side->job.workload->uses_up_files ? renew_files(side) : 0;
    double seconds;

    if (!err && side->before_turn) {
        err = precede_turn(side, error);
        if (err)
            return err;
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
        done.operations,
        done.bytes};
    return explain(side, err, "running", error);
}

int side_start_afresh(struct side *side, struct error *error)
{
    const bool drops = side->job.is_cold && side->has_worked && !side->works_in_place &&
                       !side->job.workload->uses_up_files;
    int err = control(side, "profile", "off");

    load_restart_meter(side->load);
    if (!err && drops)
        err = drop_caches(side);
    if (!err)
        err = control(side, "reset", "");
    return explain(side, err, "setting the cache and the device", error);
}
