/* measfs replay. */
#include "workloads/trace/replay.h"
#include "base/clock.h"
#include "base/files.h"
#include "base/json.h"
#include "base/log.h"
#include "base/text.h"
#include "base/units.h"
#include "cli/command.h"
#include "cli/common/output.h"
#include "workloads/load/job.h"

#include <string.h>
#include <sys/param.h>
#include <sys/xattr.h>

/* A directory with this attribute has nothing that a replay may not overwrite. */
#define SCRATCH_XATTR "user.measfs.scratch"

/* In the order of enum replay_speed. */
static const char *const speeds[] = {"full", "recorded", "paced"};

static double recorded_s(const struct script *script)
{
    return (double)(script->last_us - MIN(script->last_us, script->first_us)) / 1e6;
}

static json_t *behind_json(const struct histogram *behind)
{
    return behind->count
               ? json_pack("{sI sI sI}", "p50_ns", (json_int_t)histogram_percentile(behind, 0.5),
                           "p99_ns", (json_int_t)histogram_percentile(behind, 0.99), "max_ns",
                           (json_int_t)behind->max_ns)
               : json_null();
}

static int print_as_json(const struct replay *replay, double seconds)
{
    json_t *counts = json_object();

    for (enum trace_action action = 0; action < TRACE_ACTIONS; action++)
        counts = json_with(counts, trace_action_name(action),
                           json_integer((json_int_t)replay->counts[action]));
    /* clang-format off */
    return print_json(json_pack("{si ss ss sf sf so sI sI sI sI si si so}",
                                "schema", 1,
                                "format", replay->script->format,
                                "speed", speeds[replay->speed],
                                "seconds", seconds,
                                "recorded_seconds", recorded_s(replay->script),
                                "operations", counts,
                                "read_bytes", (json_int_t)replay->read_bytes,
                                "written_bytes", (json_int_t)replay->written_bytes,
                                "failed", (json_int_t)replay->failed,
                                "dropped", (json_int_t)replay->script->dropped,
                                "streams", (int)replay->streams,
                                "most_at_once", (int)replay->most_at_once,
                                "behind", behind_json(&replay->behind)));
    /* clang-format on */
}

static int print_as_text(const struct replay *replay, double seconds)
{
    const struct histogram *behind = &replay->behind;

    for (enum trace_action action = 0; action < TRACE_ACTIONS; action++)
        if (replay->counts[action])
            print_line("%-10s %ju", trace_action_name(action), (uintmax_t)replay->counts[action]);
    print_line("read %s and wrote %s in %s; failed: %ju", format_bytes(replay->read_bytes).text,
               format_bytes(replay->written_bytes).text, format_ns((uint64_t)(seconds * 1e9)).text,
               (uintmax_t)replay->failed);
    print_line("The recording took %s. Streams: %u. Most operations at once: %u.",
               format_ns((uint64_t)(recorded_s(replay->script) * 1e9)).text, replay->streams,
               replay->most_at_once);
    if (behind->count)
        print_line("Operations began behind their time by %s in the median, and by %s at most.",
                   format_percentile(behind, 0.5).text, format_ns(behind->max_ns).text);
    return STATUS_OK;
}

/* A trace has the paths of real files, and the directory that it came from is an easy mistake. */
static int protect_files(const struct replay *replay, const char *directory, struct error *error)
{
    const char *victim;

    if (fgetxattr(replay->dir_fd, SCRATCH_XATTR, NULL, 0) >= 0)
        return 0;
    victim = inventory_find_victim(replay->script->inventory, replay->dir_fd);
    if (!victim)
        return 0;
    return fail(
        error, -EEXIST,
        "the trace would overwrite or delete %s/%.200s. Give an empty directory, or if this "
        "one has nothing of value, run setfattr -n " SCRATCH_XATTR " on it",
        directory, victim);
}

static int play(struct replay *replay, const char *directory, double *seconds, struct error *error)
{
    uint64_t started_ns;
    int err;

    replay->dir_fd = open_made_directory(directory, error);
    if (replay->dir_fd < 0)
        return replay->dir_fd;
    err = protect_files(replay, directory, error);
    if (!err)
        err = fail_in(
            error,
            inventory_prepare(replay->script->inventory, replay->dir_fd, replay->stop, error), "%s",
            replay->script->name);
    started_ns = monotonic_ns();
    if (!err)
        err = replay_run(replay, error);
    *seconds = (double)(monotonic_ns() - started_ns) / 1e9;
    return close_after(replay->dir_fd, err);
}

static int report(const struct replay *replay, double seconds, bool as_json)
{
    const struct script *script = replay->script;

    if (script->dropped)
        log_line(LOG_WARNING, "the recording had dropped %ju events", (uintmax_t)script->dropped);
    if (replay->failed)
        log_line(LOG_ERR, "%s: line %ju was the first to fail: %s", script->name,
                 (uintmax_t)replay->first_failed_line, strerror(-replay->first_error));
    return (as_json ? print_as_json : print_as_text)(replay, seconds) || replay->failed
               ? STATUS_FAILED
               : STATUS_OK;
}

static int run(const struct arguments *arguments)
{
    const char *speed = arguments->flags[FLAG_SPEED], *format = arguments->flags[FLAG_FORMAT];
    struct replay replay = {.stop = &job_is_interrupted};
    struct error error;
    double seconds = 0;
    int err, status;

    while (speed && strcmp(speed, speeds[replay.speed]) != 0)
        if (++replay.speed == COUNT_OF(speeds))
            return wrong_call(arguments->command, "--speed is full, recorded or paced, not '%s'",
                              speed);
    if (format && !is_trace_format(format))
        return wrong_call(arguments->command, "--format is " TRACE_FORMATS ", not '%s'", format);
    err = script_load(&replay.script, arguments->operands[0], format, &error);
    if (!err)
        err = play(&replay, arguments->operands[1], &seconds, &error);
    status = err ? conclude(err, &error) : report(&replay, seconds, arguments->flags[FLAG_JSON]);
    script_free(replay.script);
    return status;
}

const struct command replay_command = {
    .name = "replay",
    .operands = "TRACE DIRECTORY",
    .summary = "play a recorded or published trace",
    .details = "Plays TRACE in DIRECTORY, with one stream for each recorded thread. It first\n"
               "makes the files that the trace expects. It refuses to change what is there\n"
               "already, unless DIRECTORY has the attribute " SCRATCH_XATTR ". A TRACE of -\n"
               "is standard input.\n\n"
               "FORMAT is " TRACE_FORMATS ", and is told from the\n"
               "content by default. SPEED full makes no pauses, recorded keeps the trace's times,\n"
               "and paced keeps the pauses between operations.",
    .example = "measfs replay untar.trace /mnt/scratch --speed recorded",
    .flags = TAKES(FLAG_SPEED) | TAKES(FLAG_FORMAT) | TAKES(FLAG_JSON),
    .run = run,
};
