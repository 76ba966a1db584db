#include "workloads/experiment/runner.h"

#include "base/clock.h"
#include "base/files.h"
#include "base/log.h"
#include "base/status.h"
#include "workloads/experiment/run.h"
#include "workloads/experiment/stopping.h"

#include <math.h>

/* Rough costs of a run besides its duration: two mounts, and laying out its files. */
#define MOUNTING_S         0.25
#define LAYOUT_BYTES_PER_S 300e6

/* Each save writes all results so far, so a long plan saves less often: this share of its time. */
#define SAVING_SHARE 0.05

/* A machine that stalls in this many layouts on end cannot be measured. */
#define MOST_STALLED_LAYOUTS 10

struct estimate {
    size_t runs;
    double seconds;
};

static struct estimate work_left(const struct experiment *experiment, bool at_most)
{
    const size_t wanted = experiment->is_complete ? 0 : planned_runs(&experiment->plan, at_most);
    struct estimate left = {0};

    for (const struct cell *cell = experiment->cells; cell->workload; cell++) {
        const size_t runs = cell->run_count < wanted ? wanted - cell->run_count : 0;

        left.runs += runs;
        left.seconds += (double)runs * (experiment->plan.duration_s + MOUNTING_S +
                                        (double)cell->parameters.size / LAYOUT_BYTES_PER_S);
    }
    return left;
}

/* An estimate deserves fewer digits than format_ns() gives, and longer units. */
static struct quantity format_roughly(double seconds)
{
    struct quantity rough;

    if (seconds < 100)
        snprintf(rough.text, sizeof(rough.text), "%.0f s", ceil(seconds));
    else if (seconds < 6000)
        snprintf(rough.text, sizeof(rough.text), "%.0f min", seconds / 60);
    else
        snprintf(rough.text, sizeof(rough.text), "%.1f h", seconds / 3600);
    return rough;
}

void runner_print_estimate(const struct experiment *experiment, FILE *out)
{
    const struct estimate least = work_left(experiment, false), most = work_left(experiment, true);

    if (experiment->plan.is_timed) {
        fprintf(out, "%zu cells: about %s for each workload and target.\n", experiment->cell_count,
                format_roughly(group_share_s(experiment)).text);
        return;
    }
    fprintf(out, "%zu cells: %zu runs, an estimated %s", experiment->cell_count, least.runs,
            format_roughly(least.seconds).text);
    if (most.runs > least.runs)
        fprintf(out, "; if the intervals stay wide, up to %zu runs and %s", most.runs,
                format_roughly(most.seconds).text);
    fputs(".\n", out);
}

/* NULL if nothing has changed. */
static const char *changed_part(const struct fingerprint *then, const struct fingerprint *now)
{
    if (strcmp(then->plan, now->plan) != 0)
        return "plan";
    if (strcmp(then->program, now->program) != 0)
        return "program";
    return strcmp(then->kernel, now->kernel) != 0 ? "kernel" : NULL;
}

int runner_resume(struct experiment *experiment, const char *path, struct error *error)
{
    struct experiment saved = {.pool = experiment->pool};
    const char *changed;
    int err;

    if (access(path, F_OK) != 0)
        return 0;
    err = results_load(&saved, path, error);
    if (err)
        return err;
    /* A quick answer is asked afresh, and takes the place of another such one only. */
    if (saved.plan.is_timed && experiment->plan.is_timed)
        return 0;
    changed = changed_part(&saved.fingerprint, &experiment->fingerprint);
    if (changed)
        return fail(error, -EINVAL,
                    "%s: the %s has changed since these results, so new runs could not be compared "
                    "with them; choose another --out",
                    path, changed);
    if (saved.cell_count != experiment->cell_count)
        return fail(error, -EINVAL, "%s: \"cells\" are not those of the plan", path);
    /* Only the measurements are taken over: what is run comes from the plan alone. */
    for (size_t i = 0; i < saved.cell_count; i++) {
        experiment->cells[i].run_count = saved.cells[i].run_count;
        memcpy(experiment->cells[i].runs, saved.cells[i].runs, sizeof(saved.cells[i].runs));
    }
    experiment->environment = saved.environment;
    experiment->is_complete = saved.is_complete;
    experiment->stalls = saved.stalls;
    experiment->stalled_s = saved.stalled_s;
    return 0;
}

struct runner {
    struct experiment *experiment;
    int dir_fd;
    struct status_line status;
    struct stall_watch watch;
    size_t stalled_layouts; /* on end */
    uint64_t started_ns;
    size_t done;
    size_t saved;
    uint64_t save_due_ns;
};

static int save(struct runner *runner, struct error *error)
{
    const uint64_t started_ns = monotonic_ns();
    int err;

    experiment_analyse(runner->experiment);
    if (runner->dir_fd < 0)
        return 0;
    err = results_save(runner->experiment, runner->dir_fd, RESULTS_NAME, results_write);
    runner->saved = runner->done;
    runner->save_due_ns =
        started_ns + (uint64_t)((double)(monotonic_ns() - started_ns) / SAVING_SHARE);
    return err ? fail_errno(error, err, "cannot save " RESULTS_NAME) : 0;
}

static void show_progress(struct runner *runner, const char *name)
{
    const double spent_s = (double)(monotonic_ns() - runner->started_ns) / 1e9;
    const struct estimate left = work_left(runner->experiment, false);
    const double left_s =
        runner->done ? spent_s * (double)left.runs / (double)runner->done : left.seconds;

    if (runner->experiment->plan.is_timed)
        status_show(&runner->status, "%.0f%%: %s", 100 * share_spent(runner->experiment), name);
    else
        status_show(&runner->status, "[%zu/%zu] about %s left: %s", runner->done,
                    runner->done + left.runs, format_roughly(left_s).text, name);
}

static int run_and_save(struct runner *runner, struct cell *group, struct error *error)
{
    const struct plan *plan = &runner->experiment->plan;
    const size_t earlier = group->run_count, stalls = runner->experiment->stalls;
    const bool names_target = *group->target.name && (!plan->is_timed || plan->targets.count > 1);
    char name[512];
    int err;

    snprintf(name, sizeof(name), "%s%s%s%s", group->label, names_target ? " on " : "",
             names_target && group->target.is_modelled ? "modelled " : "",
             names_target ? group->target.name : "");
    show_progress(runner, name);
    err = run_group(runner->experiment, group, &runner->watch, error);
    if (err)
        return fail_in(error, err, "%s", name);
    runner->stalled_layouts = runner->experiment->stalls > stalls ? runner->stalled_layouts + 1 : 0;
    if (runner->stalled_layouts == MOST_STALLED_LAYOUTS)
        return fail(error, -ETIME,
                    "%s: measfs was stalled or stopped in %d layouts on end, so nothing can be "
                    "measured here",
                    name, MOST_STALLED_LAYOUTS);
    if (runner->stalled_layouts) {
        status_clear(&runner->status);
        log_line(LOG_NOTICE, "%s: measfs was stalled or stopped, so it repeats those rounds", name);
    }
    group_analyse(group, plan);
    for (const struct cell *cell = group; cell; cell = cell->next_in_group)
        runner->done += cell->run_count - earlier;
    return !plan->is_timed && monotonic_ns() >= runner->save_due_ns ? save(runner, error) : 0;
}

/* Whatever the user's commands started ends with the experiment. */
static int run_all(struct runner *runner, struct error *error)
{
    struct children older = {1, {getpid()}};
    struct cell *group;
    int err = stall_watch_begin(&runner->watch);

    if (err)
        return fail_errno(error, err, "cannot start a thread");
    children_add_descendants(&older);
    children_adopt();
    err = run_preparations(runner->experiment, error);
    while (!err && (group = next_group(runner->experiment)))
        err = run_and_save(runner, group, error);
    children_end(&older);
    stall_watch_end(&runner->watch);
    return err;
}

int runner_run(struct experiment *experiment, int dir_fd, struct error *error)
{
    struct runner runner = {
        .experiment = experiment, .dir_fd = dir_fd, .started_ns = monotonic_ns()};
    struct error ignored;
    int err;

    experiment_analyse(experiment);
    err = run_all(&runner, error);
    status_clear(&runner.status);
    if (!err && !experiment->plan.is_timed)
        fprintf(stderr, "[%zu/%zu] runs took %s.\n", runner.done, runner.done,
                format_roughly((double)(monotonic_ns() - runner.started_ns) / 1e9).text);
    experiment->is_complete = !err;
    if (err && !experiment->plan.is_timed && runner.saved < runner.done)
        save(&runner, &ignored);
    return err ? err : save(&runner, error);
}
