#include "cli/common/measure.h"

#include "base/log.h"
#include "cli/common/output.h"
#include "workloads/analysis/decision.h"
#include "workloads/experiment/estimate.h"
#include "workloads/experiment/guard.h"
#include "workloads/experiment/runner.h"
#include "workloads/plan/shipped.h"
#include "workloads/report/canvas.h"
#include "workloads/report/escape.h"
#include "workloads/report/report.h"
#include "workloads/results/saving.h"

#include <stdlib.h>
#include <string.h>
#include <sys/file.h>

#define DEFAULT_WORKLOADS "seq-read,seq-write,rand-read,rand-write,metadata,database"

/* One rate, or one objective, would not suit all of those. */
#define DEFAULT_PACED_WORKLOAD "database"

static const char *const plan_keys[FLAG_COUNT] = {
    [FLAG_WORKLOAD] = "workloads",  [FLAG_TARGET] = "targets",
    [FLAG_VARIANT] = "variants",    [FLAG_CIPHER] = "ciphers",
    [FLAG_CACHE] = "cache",         [FLAG_BLOCK_SIZE] = "block_size",
    [FLAG_THREADS] = "threads",     [FLAG_QUEUE_DEPTH] = "queue_depth",
    [FLAG_SYNC] = "sync",           [FLAG_SIZE] = "size",
    [FLAG_RUNS] = "runs",           [FLAG_MAX_RUNS] = "max_runs",
    [FLAG_DURATION] = "duration",   [FLAG_SEED] = "seed",
    [FLAG_SCRATCH] = "scratch",     [FLAG_CRYPTO] = "crypto",
    [FLAG_SIDE] = "sides",          [FLAG_BASELINE] = "baselines",
    [FLAG_SECONDS] = "seconds",     [FLAG_PREPARE] = "prepare",
    [FLAG_BEFORE] = "before",       [FLAG_START] = "start",
    [FLAG_STOP] = "stop",           [FLAG_COMMAND] = "commands",
    [FLAG_SCORE] = "score",         [FLAG_FIGURE] = "figures",
    [FLAG_FAIL_OVER] = "fail_over", [FLAG_WITH] = "with",
    [FLAG_RATE] = "rate",           [FLAG_P99] = "p99",
    [FLAG_NAME] = "name",           [FLAG_UNIT] = "unit",
    [FLAG_DEVICE] = "device",
};

void draft_set(struct draft *draft, const char *key, const char *value)
{
    draft_override(draft, key, (struct texts){1, &value});
}

static const char *with_word(const char *line, const char *word, struct pool *pool)
{
    return pool_text(pool, "%s%s%s", line, *line ? " " : "", shell_word(word, pool));
}

/* In a scratch folder, a path like ./build.sh would not be the one that was meant. */
static void draft_command(struct draft *draft, const struct arguments *arguments, struct pool *pool)
{
    const size_t count = (size_t)arguments->command_word_count;
    char *const *words = arguments->operands + arguments->operand_count - count;
    const char **argv = pool_alloc(pool, (count + 1) * sizeof(*argv)), *line = "";
    char here[PATH_MAX];

    for (size_t i = 0; argv && i < count; i++) {
        argv[i] = words[i];
        if (i == 0 && !arguments->flags[FLAG_SIDE] && words[0][0] != '/' && strchr(words[0], '/') &&
            access(words[0], X_OK) == 0 && getcwd(here, sizeof(here)))
            argv[0] = pool_text(pool, "%s/%s", here, words[0]);
        line = with_word(line, argv[i], pool);
    }
    draft->argv = argv;
    draft_set(draft, "workloads", pool_text(pool, "command=%s", line));
}

int draft_short_runs(struct draft *draft, const struct arguments *arguments, const char *cache,
                     struct pool *pool)
{
    const bool has_command = arguments->command_word_count || arguments->flags[FLAG_COMMAND];
    const bool has_arrivals = arguments->flags[FLAG_RATE] || arguments->flags[FLAG_P99];
    const char *workload = arguments->flags[FLAG_WORKLOAD];
    const bool brings_defaults = workload && is_shipped_workload(workload);
    double seconds;

    if (has_command && arguments->flags[FLAG_WORKLOAD])
        return wrong_call(arguments->command, "give --workload or a command, not both");
    draft_set(draft, "seconds", AUTOMATIC);
    /* A command cannot be made to bypass the page cache, so no side does by default. */
    if (!brings_defaults)
        draft_set(draft, "cache", has_command ? "warm" : cache);
    if (!has_command && !brings_defaults) {
        draft_set(draft, "workloads", has_arrivals ? DEFAULT_PACED_WORKLOAD : DEFAULT_WORKLOADS);
        draft_set(draft, "threads", AUTOMATIC);
    }
    if (arguments->command_word_count)
        draft_command(draft, arguments, pool);
    return read_seconds(arguments, MAX_SECONDS, &seconds);
}

/* Lets the flags override the plan, and finishes it. Returns an exit status. */
static int take_flags(struct draft *draft, const struct arguments *arguments, const char *path,
                      struct pool *pool)
{
    const char *key = "";
    struct error error;
    int err;

    for (enum flag flag = 0; flag < FLAG_COUNT; flag++) {
        struct texts values = {0, (const char *[MAX_GIVEN_FLAGS]){0}};

        for (size_t i = 0; plan_keys[flag] && i < arguments->given_count; i++)
            if (arguments->given[i].flag == flag)
                values.items[values.count++] = arguments->given[i].value;
        if (values.count)
            draft_override(draft, plan_keys[flag], values);
    }
    err = draft_finish(draft, &key, pool, &error);
    if (!err)
        return STATUS_OK;
    for (enum flag flag = 0; flag < FLAG_COUNT; flag++)
        if (plan_keys[flag] && strcmp(plan_keys[flag], key) == 0 &&
            (arguments->flags[flag] || !path))
            return wrong_call(arguments->command, "--%s: %s", flag_name(flag), error.text);
    return conclude(
        fail_in(&error, err, "%s: line %u: \"%s\"", path, draft_line_of(path, key), key), &error);
}

/* Spells out the whole plan, so that it needs no file and no default. */
static const char *command_for(const struct draft *draft, struct pool *pool)
{
    const char *line = draft->shipped_workload
                           ? pool_text(pool, "measfs bench --workload %s", draft->shipped_workload)
                           : "measfs bench";

    for (enum flag flag = 0; flag < FLAG_COUNT; flag++) {
        const struct texts values = plan_keys[flag] && !draft_implies(draft, plan_keys[flag])
                                        ? draft_list(draft, plan_keys[flag], pool)
                                        : (struct texts){0};

        for (size_t i = 0; i < values.count; i++)
            line =
                with_word(pool_text(pool, "%s --%s", line, flag_name(flag)), values.items[i], pool);
    }
    return pool_text(pool, "%s --out DIRECTORY", line);
}

int publish_results(const struct analysis *analysis, const struct arguments *arguments,
                    results_writer *as_json, const char *directory, int dir_fd)
{
    results_writer *print = arguments->flags[FLAG_JSON]       ? as_json
                            : arguments->flags[FLAG_MARKDOWN] ? report_write_markdown
                                                              : report_write_text;
    int err = dir_fd < 0 ? 0 : results_save(analysis, dir_fd, "results.csv", results_write_csv);

    if (!err && dir_fd >= 0)
        err = results_save(analysis, dir_fd, "report.html", report_write_html);
    print(analysis, stdout);
    fflush(stdout);
    if (err)
        log_line(LOG_ERR, "cannot write the report in %s: %s", directory, strerror(-err));
    else if (dir_fd >= 0)
        log_line(LOG_INFO, "the report is %s/report.html%s", directory,
                 can_draw_charts() ? ""
                                   : "; for its charts, install gnuplot and run measfs report");
    return err ? STATUS_FAILED : STATUS_OK;
}

/* The earlier results stay where they are until there are new ones. */
static int run_beside_earlier_results(struct experiment *experiment, struct analysis *analysis,
                                      const char *directory, int dir_fd, struct error *error)
{
    int err = experiment_run(experiment, -1, analysis, error);
    const int number = err ? 0 : saving_set_aside(dir_fd);

    if (err || number < 0)
        return err ? err
                   : fail_errno(error, number, "cannot set the results in %s aside", directory);
    log_line(LOG_INFO, "the earlier results are now in %s/earlier-%d", directory, number);
    err = results_save(analysis, dir_fd, RESULTS_NAME, results_write);
    return err ? fail_errno(error, err, "cannot save " RESULTS_NAME) : 0;
}

static int play(struct experiment *experiment, struct analysis *analysis, const char *directory,
                int dir_fd, struct error *error)
{
    char path[PATH_MAX];
    int result;

    snprintf(path, sizeof(path), "%s/" RESULTS_NAME, directory ? directory : "");
    if (directory && flock(dir_fd, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK)
        return fail(error, -EBUSY, "another experiment is running in %s", directory);
    result = directory ? experiment_resume(experiment, path, error) : 0;
    if (result < 0)
        return result;
    stop_on_signals();
    if (result > 0)
        return run_beside_earlier_results(experiment, analysis, directory, dir_fd, error);
    result = experiment_run(experiment, dir_fd, analysis, error);
    return result && job_is_interrupted && experiment->plan.budget.has_long_runs
               ? fail(error, -EINTR, "interrupted; the same command resumes from %s", path)
               : result;
}

/* A program that reads the JSON finds only nulls, so the person behind it is told. */
static void warn_of_doubts(const struct analysis *analysis)
{
    for (size_t i = 0; i < analysis->comparison_count; i++)
        if (analysis->comparisons[i]->doubt)
            log_line(LOG_WARNING, "no verdict against %s. %s",
                     analysis->comparisons[i]->baseline->side->name,
                     doubt_words(analysis->comparisons[i]).text);
}

static int status_of_gate(const struct analysis *analysis)
{
    static const int statuses[] = {[GATE_UNDER] = STATUS_OK,
                                   [GATE_UNDECIDED] = STATUS_GATE_UNDECIDED,
                                   [GATE_OVER] = STATUS_GATE_OVER};

    return analysis->plan->budget.has_gate ? statuses[gate_of(analysis)] : STATUS_OK;
}

static int run_and_publish(struct experiment *experiment, const struct arguments *arguments)
{
    const char *directory = arguments->flags[FLAG_OUT];
    const int dir_fd = directory ? saving_open_folder(AT_FDCWD, directory) : -1;
    struct analysis analysis = {0};
    struct error error;
    int status;

    if (directory && dir_fd < 0)
        return conclude(fail_errno(&error, dir_fd, "%s", directory), &error);
    status = conclude(play(experiment, &analysis, directory, dir_fd, &error), &error);
    if (status == STATUS_OK)
        status = publish_results(&analysis, arguments,
                                 experiment->plan.budget.has_long_runs ? results_write
                                                                       : results_write_briefly,
                                 directory, dir_fd);
    if (status == STATUS_OK && arguments->flags[FLAG_JSON])
        warn_of_doubts(&analysis);
    return close_after(dir_fd, status == STATUS_OK ? status_of_gate(&analysis) : status);
}

static int print_dry_run(const struct experiment *experiment, bool as_json)
{
    struct analysis analysis;
    struct error error;
    const int err = analysis_make(&analysis, experiment, &error);

    if (!err && as_json)
        results_write(&analysis, stdout);
    else if (!err)
        print_estimate(experiment, stdout);
    return conclude(err, &error);
}

static int run_draft(const struct draft *draft, const struct arguments *arguments,
                     struct pool *pool)
{
    const bool is_dry = arguments->flags[FLAG_DRY_RUN], as_json = arguments->flags[FLAG_JSON];
    const struct texts places_of_schemes = draft_places_of_schemes(draft, pool);
    struct experiment experiment = {.pool = pool, .command = command_for(draft, pool)};
    struct error error;
    int err;

    if (as_json && arguments->flags[FLAG_MARKDOWN])
        return wrong_call(arguments->command, "give --json or --markdown, not both");
    if (!arguments->flags[FLAG_OUT] && !is_dry && asks_for_long_runs(draft))
        return wrong_call(arguments->command, "give --out DIRECTORY, or --dry-run");
    if (places_of_schemes.count) {
        const bool isolates_mounts = !draft_runs_commands(draft) && !draft_has_model(draft, pool);
        const int status = guard_fork(places_of_schemes, isolates_mounts, &error);

        if (status != IN_RUNNER)
            return status < 0 ? conclude(status, &error) : status;
        stop_on_signals();
    }
    err = experiment_begin(&experiment, draft, &error);
    if (err == -ENOPKG && as_json)
        results_write_skipped(&experiment.plan, stdout);
    if (err)
        return conclude(err, &error);
    return is_dry ? print_dry_run(&experiment, as_json) : run_and_publish(&experiment, arguments);
}

int measure(const struct arguments *arguments, const char *path, plan_drafter *begin)
{
    struct pool pool = {0};
    struct draft draft;
    struct error error;
    int status = conclude(draft_read(&draft, path, &pool, &error), &error);

    if (status == STATUS_OK && begin)
        status = begin(&draft, arguments, &pool);
    if (status == STATUS_OK)
        status = take_flags(&draft, arguments, path, &pool);
    if (status == STATUS_OK)
        status = run_draft(&draft, arguments, &pool);
    pool_release(&pool);
    return status;
}
