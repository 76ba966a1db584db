#include "workloads/experiment/runner.h"

#include "base/clock.h"
#include "base/log.h"
#include "base/pages.h"
#include "base/status.h"
#include "workloads/experiment/environment.h"
#include "workloads/experiment/estimate.h"
#include "workloads/experiment/run.h"
#include "workloads/experiment/sizing.h"
#include "workloads/results/results.h"
#include "workloads/results/saving.h"

#include <string.h>
#include <sys/param.h>
#include <sys/resource.h>

/* Each save writes all results so far, so a long plan saves less often: this share of its time. */
#define SAVING_SHARE 0.05

/* A machine that stalls in this many layouts on end cannot be measured. */
#define MOST_STALLED_LAYOUTS 10

#define FILES_OF_THREAD 2
#define OTHER_FILES     128

int experiment_begin(struct experiment *experiment, const struct draft *draft, struct error *error)
{
    const int err = plan_resolve(&experiment->plan, draft, experiment->pool, error);

    if (err)
        return err;
    experiment->cells =
        pool_alloc(experiment->pool, experiment->plan.cell_count * sizeof(struct cell));
    return experiment->cells ? environment_note(experiment, error)
                             : pool_check(experiment->pool, error);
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

/* What is run comes from the plan alone, but for a size that measfs chose the first time. */
static void take_over(struct experiment *experiment, const struct experiment *saved)
{
    for (size_t i = 0; i < saved->plan.group_count; i++) {
        const struct group *then = &saved->plan.groups[i];
        struct group *now = &experiment->plan.groups[i];

        if (now->workload->has_one_file && !now->parameters.size) {
            now->parameters.size = then->parameters.size;
            now->wanted_size = then->wanted_size;
        }
    }
    experiment->cells = saved->cells;
    experiment->environment = saved->environment;
    experiment->is_complete = saved->is_complete;
    experiment->stalls = saved->stalls;
    experiment->stalled_s = saved->stalled_s;
}

int experiment_resume(struct experiment *experiment, const char *path, struct error *error)
{
    struct experiment saved = {.pool = experiment->pool};
    const char *changed;
    int err;

    if (access(path, F_OK) != 0)
        return 0;
    err = results_load(&saved, path, error);
    if (err)
        return err;
    if (!saved.plan.budget.has_long_runs && !experiment->plan.budget.has_long_runs)
        return 1;
    changed = changed_part(&saved.fingerprint, &experiment->fingerprint);
    if (changed)
        return fail(error, -EINVAL,
                    "%s: the %s has changed since these results, so new runs could not be compared "
                    "with them; choose another --out",
                    path, changed);
    if (saved.plan.cell_count != experiment->plan.cell_count ||
        saved.plan.group_count != experiment->plan.group_count)
        return fail(error, -EINVAL, "%s: \"cells\" are not those of the plan", path);
    take_over(experiment, &saved);
    return 0;
}

struct runner {
    struct campaign campaign;
    int dir_fd;
    struct status_line status;
    size_t stalled_layouts; /* on end */
    uint64_t started_ns;
    size_t done; /* runs of single cells */
    size_t saved;
    uint64_t save_due_ns;
};

static int save(struct runner *runner, struct error *error)
{
    const uint64_t started_ns = monotonic_ns();
    int err;

    analysis_renew(runner->campaign.analysis);
    if (runner->dir_fd < 0)
        return 0;
    err = results_save(runner->campaign.analysis, runner->dir_fd, RESULTS_NAME, results_write);
    runner->saved = runner->done;
    runner->save_due_ns =
        started_ns + (uint64_t)((double)(monotonic_ns() - started_ns) / SAVING_SHARE);
    return err ? fail_errno(error, err, "cannot save " RESULTS_NAME) : 0;
}

struct group_name {
    char text[512];
};

static struct group_name name_of(const struct group *group, const struct plan *plan)
{
    const struct target *target = &group->target;
    const bool names_target =
        *target->name && (plan->budget.has_long_runs || plan->target_count > 1);
    struct group_name name;

    snprintf(name.text, sizeof(name.text), "%s%s%s%s", group->label, names_target ? " on " : "",
             names_target && target->is_modelled ? "modelled " : "",
             names_target ? target->name : "");
    return name;
}

static void show_progress(struct runner *runner, const char *name)
{
    const struct campaign *campaign = &runner->campaign;
    const double spent_s = seconds_since(runner->started_ns);
    const struct estimate left = work_left(campaign->experiment, campaign->headways, false);
    const double left_s =
        runner->done ? spent_s * (double)left.runs / (double)runner->done : left.seconds;

    if (campaign->plan->budget.has_long_runs)
        status_show(&runner->status, "[%zu/%zu] about %s left: %s", runner->done,
                    runner->done + left.runs, format_roughly(left_s).text, name);
    else
        status_show(&runner->status, "%.0f%%: %s", 100 * share_spent(campaign), name);
}

static size_t count_runs(const struct experiment *experiment)
{
    size_t runs = 0;

    for (size_t i = 0; i < experiment->plan.cell_count; i++)
        runs += experiment->cells[i].run_count;
    return runs;
}

static int note_stall(struct runner *runner, const char *name, struct error *error)
{
    if (++runner->stalled_layouts == MOST_STALLED_LAYOUTS)
        return fail(error, -ETIME,
                    "%s: measfs was stalled or stopped in %d layouts on end, so nothing can be "
                    "measured here",
                    name, MOST_STALLED_LAYOUTS);
    status_clear(&runner->status);
    log_line(LOG_NOTICE, "%s: measfs was stalled or stopped, so it repeats those rounds", name);
    return 0;
}

static int run_and_save(struct runner *runner, const struct sharers *sharers, struct error *error)
{
    struct campaign *campaign = &runner->campaign;
    const struct budget *budget = &campaign->plan->budget;
    const struct group_name name = name_of(sharers->groups[0], campaign->plan);
    const size_t earlier = count_runs(campaign->experiment), stalls = campaign->experiment->stalls;
    const struct group *failed;
    int err;

    show_progress(runner, name.text);
    err = run_layout(campaign, sharers, &failed, error);
    if (err)
        return fail_in(error, err, "%s", name_of(failed, campaign->plan).text);
    for (size_t i = 0; i < sharers->count; i++)
        table_renew(table_of(campaign, sharers->groups[i]), campaign->plan);
    announce_length(campaign);
    runner->done += count_runs(campaign->experiment) - earlier;
    if (campaign->experiment->stalls > stalls)
        err = note_stall(runner, name.text, error);
    else
        runner->stalled_layouts = 0;
    return !err && budget->has_long_runs && monotonic_ns() >= runner->save_due_ns
               ? save(runner, error)
               : err;
}

/* Whatever the user's commands started ends with the experiment. */
static int run_all(struct runner *runner, struct error *error)
{
    struct campaign *campaign = &runner->campaign;
    struct children older = {1, {getpid()}};
    int err;

    /* A sustained load reuses the pages of its own cache, and so never meets idle memory. */
    if (next_sharers(campaign).count > 0)
        keep_small_pages_warm(page_cache_bytes_of(campaign->plan), &job_is_interrupted);
    err = stall_watch_begin(&campaign->watch);
    if (err)
        return fail_errno(error, err, "cannot start a thread");
    children_add_descendants(&older);
    children_adopt();
    err = run_preparations(campaign, error);
    while (!err) {
        const struct sharers sharers = next_sharers(campaign);

        if (sharers.count == 0)
            break;
        err = run_and_save(runner, &sharers, error);
    }
    children_end(&older);
    stall_watch_end(&campaign->watch);
    return err;
}

/* Every thread of every side keeps its files open. A command inherits the limit, so it is left
 * alone if it will do. */
static void allow_enough_files(const struct plan *plan)
{
    struct rlimit limit;
    rlim_t needed = 0;

    for (const struct group *group = plan->groups; group < plan->groups + plan->group_count;
         group++)
        if (!group->workload->is_external)
            needed = MAX(needed, FILES_OF_THREAD * group->side_count * group->parameters.threads +
                                     OTHER_FILES);
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0 && limit.rlim_cur < needed)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){MIN(needed, limit.rlim_max), limit.rlim_max});
}

static int get_ready(struct campaign *campaign, struct error *error)
{
    struct experiment *experiment = campaign->experiment;
    int err = pool_check(experiment->pool, error);

    if (err)
        return err;
    if (experiment->plan.budget.has_long_runs) {
        print_estimate(experiment, stderr);
        campaign->announced_s = work_left(experiment, NULL, false).seconds;
    }
    announce_length(campaign);
    allow_enough_files(&experiment->plan);
    err = size_data(&experiment->plan, error);
    return err ? err : analysis_make(campaign->analysis, experiment, error);
}

int experiment_run(struct experiment *experiment, int dir_fd, struct analysis *analysis,
                   struct error *error)
{
    const struct plan *plan = &experiment->plan;
    struct runner runner = {
        .campaign = {.experiment = experiment,
                     .plan = plan,
                     .analysis = analysis,
                     .headways =
                         pool_alloc(experiment->pool, plan->group_count * sizeof(struct headway))},
        .dir_fd = dir_fd,
        .started_ns = monotonic_ns()};
    struct error ignored;
    int err = get_ready(&runner.campaign, error);

    if (err)
        return err;
    err = run_all(&runner, error);
    status_clear(&runner.status);
    experiment->is_complete = !err;
    if (plan->budget.has_long_runs && !err)
        fprintf(stderr, "[%zu/%zu] runs took %s.\n", runner.done, runner.done,
                format_roughly(seconds_since(runner.started_ns)).text);
    if (plan->budget.has_long_runs && err && runner.saved < runner.done)
        save(&runner, &ignored);
    return err ? err : save(&runner, error);
}
