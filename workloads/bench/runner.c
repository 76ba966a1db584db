#include "workloads/bench/runner.h"

#include "base/clock.h"
#include "base/status.h"
#include "workloads/bench/run.h"
#include "workloads/files.h"
#include "workloads/load/pattern.h"

#include <math.h>

/* Rough costs of a run besides its duration: two mounts, and laying out its files. */
#define MOUNTING_S         0.25
#define LAYOUT_BYTES_PER_S 300e6

/* Each save writes all results so far, so a long plan saves less often: this share of its time. */
#define SAVING_SHARE 0.05

/* The fewest runs that a cell will have, or with `at_most` the most. */
static size_t planned_runs(const struct plan *plan, bool at_most)
{
    if (plan->runs)
        return plan->runs;
    return at_most ? plan->max_runs : MIN_RUNS;
}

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
    return 0;
}

static bool is_due(const struct plan *plan, const struct cell *cell, size_t round)
{
    return cell->group == cell && cell->run_count == round &&
           (round < planned_runs(plan, false) || !group_is_precise(cell));
}

struct runner {
    struct experiment *experiment;
    int dir_fd;
    struct status_line status;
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

    status_show(&runner->status, "[%zu/%zu] about %s left: %s", runner->done,
                runner->done + left.runs, format_roughly(left_s).text, name);
}

static int run_and_save(struct runner *runner, struct cell *group, uint64_t seed,
                        struct error *error)
{
    char name[512];
    int err;

    snprintf(name, sizeof(name), "%s on %s%s", group->label,
             group->target.is_modelled ? "modelled " : "", group->target.name);
    show_progress(runner, name);
    err = job_is_interrupted ? -EINTR : run_group(runner->experiment, group, seed, error);
    if (err)
        return job_is_interrupted ? -EINTR : fail_in(error, err, "%s", name);
    for (const struct cell *cell = group; cell; cell = cell->next_in_group)
        runner->done++;
    return monotonic_ns() >= runner->save_due_ns ? save(runner, error) : 0;
}

int runner_run(struct experiment *experiment, int dir_fd, struct error *error)
{
    struct runner runner = {
        .experiment = experiment, .dir_fd = dir_fd, .started_ns = monotonic_ns()};
    const struct plan *plan = &experiment->plan;
    const size_t count = experiment->cell_count;
    uint64_t seeds = plan->seed;
    size_t order[MAX_CELLS];
    struct error ignored;
    int err = 0;

    for (size_t round = 0; !err && round < planned_runs(plan, true); round++) {
        const uint64_t seed = random_next(&seeds);

        /* For the stopping rule. */
        experiment_analyse(experiment);
        shuffle(order, count, &(uint64_t){seed});
        for (size_t i = 0; !err && i < count; i++)
            if (is_due(plan, &experiment->cells[order[i]], round))
                err = run_and_save(&runner, &experiment->cells[order[i]], seed, error);
    }
    status_clear(&runner.status);
    if (!err)
        fprintf(stderr, "[%zu/%zu] runs took %s.\n", runner.done, runner.done,
                format_roughly((double)(monotonic_ns() - runner.started_ns) / 1e9).text);
    experiment->is_complete = !err;
    if (err && runner.saved < runner.done)
        save(&runner, &ignored);
    return err ? err : save(&runner, error);
}
