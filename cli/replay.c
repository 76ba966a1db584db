/* measfs replay. */
#include "workloads/trace/replay.h"
#include "base/clock.h"
#include "base/json.h"
#include "base/log.h"
#include "base/units.h"
#include "cli/command.h"
#include "cli/common/output.h"
#include "workloads/files.h"
#include "workloads/load/job.h"

#include <string.h>

static int report(const struct replay *replay, double seconds, bool as_json)
{
    json_t *counts = as_json ? json_object() : NULL;

    for (enum trace_action action = 0; action < TRACE_ACTIONS; action++) {
        if (as_json)
            counts = json_with(counts, trace_action_name(action),
                               json_integer((json_int_t)replay->counts[action]));
        else if (replay->counts[action])
            print_line("%-10s %ju", trace_action_name(action), (uintmax_t)replay->counts[action]);
    }
    if (as_json)
        return print_json(
            json_pack("{si sf so sI sI sI sI}", "schema", 1, "seconds", seconds, "operations",
                      counts, "read_bytes", (json_int_t)replay->read_bytes, "written_bytes",
                      (json_int_t)replay->written_bytes, "failed", (json_int_t)replay->failed,
                      "dropped", (json_int_t)replay->dropped));
    print_line("read %s and wrote %s in %s; failed: %ju", format_bytes(replay->read_bytes).text,
               format_bytes(replay->written_bytes).text, format_ns((uint64_t)(seconds * 1e9)).text,
               (uintmax_t)replay->failed);
    return STATUS_OK;
}

static int play(struct replay *replay, const char *directory, double *seconds, struct error *error)
{
    struct inventory *inventory;
    uint64_t started_ns;
    int err = inventory_take(&inventory, replay->trace, error);

    replay->dir_fd = err ? err : open_made_directory(directory, error);
    err = replay->dir_fd < 0 ? replay->dir_fd : replay_prepare(replay, inventory, error);
    inventory_free(inventory);
    started_ns = monotonic_ns();
    if (!err)
        err = replay_run(replay, error);
    *seconds = (double)(monotonic_ns() - started_ns) / 1e9;
    return close_after(replay->dir_fd, err);
}

static int run(const struct arguments *arguments)
{
    const char *speed = arguments->flags[FLAG_SPEED] ? arguments->flags[FLAG_SPEED] : "full";
    struct replay replay = {.trace = arguments->operands[0],
                            .keeps_pace = strcmp(speed, "recorded") == 0,
                            .stop = &job_is_interrupted};
    struct error error;
    double seconds = 0;
    int err;

    if (!replay.keeps_pace && strcmp(speed, "full") != 0)
        return wrong_call(arguments->command, "--speed is full or recorded, not '%s'", speed);
    err = play(&replay, arguments->operands[1], &seconds, &error);
    if (err)
        return conclude(err, &error);
    if (replay.dropped)
        log_line(LOG_WARNING, "the recording had dropped %ju events", (uintmax_t)replay.dropped);
    if (replay.failed)
        log_line(LOG_ERR, "%s: line %ju was the first to fail: %s", replay.trace,
                 (uintmax_t)replay.first_failed_line, strerror(-replay.first_error));
    return report(&replay, seconds, arguments->flags[FLAG_JSON]) || replay.failed ? STATUS_FAILED
                                                                                  : STATUS_OK;
}

const struct command replay_command = {
    .name = "replay",
    .operands = "TRACE DIRECTORY",
    .summary = "play a trace or a fio iolog",
    .details = "Plays a trace from measfs record, or a fio iolog of version 2 or 3, in\n"
               "DIRECTORY. It first makes the files that the trace expects. It OVERWRITES and\n"
               "deletes what the trace does.",
    .example = "measfs replay untar.trace /mnt/scratch --speed recorded",
    .flags = TAKES(FLAG_SPEED) | TAKES(FLAG_JSON),
    .run = run,
};
