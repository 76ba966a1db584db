/* measfs top. */
#include "base/clock.h"
#include "cli/common/output.h"
#include "cli/screen/terminal.h"
#include "cli/screen/view.h"
#include "workloads/load/job.h"

#include <sys/param.h>

/* How long a signal to stop can go unnoticed. */
#define MAX_WAIT_MS 200

/* Shows one snapshot until the next is due. Returns false if the user has had enough. */
static bool show(const struct watch *watch, struct view *view, uint64_t due_ns)
{
    struct error ignored;
    json_t *slow;
    bool goes_on;

    json_load_object(watch_path(watch, "slow.json").text, JSON_FILE_MAX_BYTES, &slow, &ignored);
    view->trial = &watch->latest->snapshot.trial;
    view->slow = json_object_get(slow, "requests");
    do {
        const int64_t left_ms = (int64_t)(due_ns - monotonic_ns()) / (int64_t)NS_PER_MS;

        view->snapshot = view->is_total ? &watch->latest->snapshot : watch->window;
        goes_on =
            view_show(view, (int)MIN(MAX(left_ms, 0) + 1, MAX_WAIT_MS)) && !job_is_interrupted;
    } while (goes_on && monotonic_ns() < due_ns);
    json_decref(slow);
    return goes_on;
}

static int advance(struct watch *watch, struct view *view, struct error *error)
{
    int err = watch_advance(watch, error);

    if (!err)
        err = ranked_advance(&view->recent, watch, error);
    return err ? err : ranked_take_total(&view->total, watch, error);
}

static int follow(struct watch *watch, struct view *view, uint64_t interval_ns, struct error *error)
{
    int err = advance(watch, view, error);

    stop_on_signals();
    if (!err)
        err = terminal_open(error);
    if (err)
        return err;
    while (!err && show(watch, view, monotonic_ns() + interval_ns))
        err = advance(watch, view, error);
    terminal_close();
    return err;
}

static int run(const struct arguments *arguments)
{
    double interval_s = 1;
    struct view view = {0};
    struct watch watch;
    struct error error;
    int err;

    if (read_interval(arguments, &interval_s) != STATUS_OK ||
        ranked_begin(&view.recent, arguments) != STATUS_OK)
        return STATUS_WRONG_CALL;
    view.total = view.recent;
    err = watch_begin(&watch, arguments->operands[0], arguments->flags[FLAG_CONTROL], &error);
    if (!err)
        err = follow(&watch, &view, (uint64_t)(interval_s * NS_PER_S), &error);
    ranked_end(&view.recent);
    ranked_end(&view.total);
    watch_end(&watch);
    return conclude(err, &error);
}

const struct command top_command = {
    .name = "top",
    .operands = "MOUNT [INTERVAL]",
    .summary = "watch a mount live",
    .details = "Shows throughput, the verdict, each operation's layers, one histogram and the\n"
               "slowest requests, anew every INTERVAL seconds (1). Up and down choose the\n"
               "operation, l the layer, a shows all since the last reset, and q quits. NO_COLOR\n"
               "turns colour off. With --by, a ranking takes the histogram's place.",
    .example = "measfs top /mnt",
    .flags = TAKES(FLAG_BY) | TAKES(FLAG_CONTROL),
    .run = run,
};
