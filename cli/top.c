/* measfs top. */
#include "base/text.h"
#include "cli/command.h"
#include "cli/common/output.h"
#include "cli/common/watch.h"
#include "cli/screen/terminal.h"
#include "cli/screen/view.h"
#include "workloads/load/job.h"

#include <sys/param.h>

/* How long a signal to stop can go unnoticed. */
#define MAX_WAIT_MS 200

static void obey(struct view *view, int key)
{
    if (key == TERMINAL_UP || key == 'k')
        view_step(view, -1);
    else if (key == TERMINAL_DOWN || key == 'j')
        view_step(view, 1);
    else if (key == 'l')
        view->layer = (view->layer + 1) % PROF_LAYERS;
    else if (key == 'a')
        view->is_total = !view->is_total;
}

/* Shows one snapshot until the next is due. Returns false if the user has had enough. */
static bool show(const struct watch *watch, struct view *view, uint64_t due_ns)
{
    struct error ignored;
    json_t *slow;
    uint64_t now_ns = monotonic_ns();
    int key;

    json_load_object(watch_path(watch, "slow.json").text, JSON_FILE_MAX_BYTES, &slow, &ignored);
    view->slow = json_object_get(slow, "requests");
    do {
        view->snapshot = view->is_total ? &watch->latest->snapshot : watch->window;
        view_draw(view);
        key = terminal_await_key(
            (int)MIN((due_ns - MIN(now_ns, due_ns)) / 1000000 + 1, (uint64_t)MAX_WAIT_MS));
        obey(view, key);
        now_ns = monotonic_ns();
    } while (key != 'q' && !job_is_interrupted && now_ns < due_ns);
    json_decref(slow);
    return key != 'q' && !job_is_interrupted;
}

static int follow(struct watch *watch, double interval_s, struct error *error)
{
    struct view view = {0};
    int err = watch_advance(watch, error);

    stop_on_signals();
    if (!err)
        err = terminal_open(error);
    if (err)
        return err;
    while (!err && show(watch, &view, monotonic_ns() + (uint64_t)(interval_s * 1e9)))
        err = watch_advance(watch, error);
    terminal_close();
    return err;
}

static int run(const struct arguments *arguments)
{
    double interval_s = 1;
    struct watch watch;
    struct error error;
    int err;

    if (arguments->operand_count > 1 &&
        !text_to_real(arguments->operands[1], MIN_INTERVAL_S, MAX_INTERVAL_S, &interval_s))
        return wrong_call(arguments->command, "INTERVAL is from %g to %d seconds, not '%s'",
                          MIN_INTERVAL_S, MAX_INTERVAL_S, arguments->operands[1]);
    err = watch_begin(&watch, arguments->operands[0], arguments->flags[FLAG_CONTROL], &error);
    if (!err)
        err = follow(&watch, interval_s, &error);
    watch_end(&watch);
    return conclude(err, &error);
}

const struct command top_command = {
    .name = "top",
    .operands = "MOUNT [INTERVAL]",
    .summary = "a live view of a mount",
    .details = "Shows throughput, the verdict, each operation's layers, one histogram and the\n"
               "slowest requests, anew every INTERVAL seconds (1). Up and down choose the\n"
               "operation, l the layer, a shows all since the last reset, and q quits. NO_COLOR\n"
               "turns colour off.",
    .example = "measfs top /mnt",
    .flags = TAKES(FLAG_CONTROL),
    .min_operands = 1,
    .max_operands = 2,
    .run = run,
};
