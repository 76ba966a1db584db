#include "cli/common/measure.h"

#include "base/log.h"
#include "cli/common/output.h"
#include "workloads/experiment/environment.h"
#include "workloads/experiment/guard.h"
#include "workloads/experiment/runner.h"
#include "workloads/experiment/stopping.h"
#include "workloads/report/escape.h"
#include "workloads/report/publish.h"
#include "workloads/report/words.h"

#include <sys/file.h>

#define DEFAULT_WORKLOADS "seq-read,seq-write,rand-read,rand-write,metadata,database"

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
};

void plan_set(struct plan *plan, const char *key, const char *value)
{
    plan_override(plan, key, (struct texts){1, &value});
}

static const char *with_word(const char *line, const char *word, struct pool *pool)
{
    char *text = NULL;
    size_t size;
    FILE *out = open_memstream(&text, &size);

    if (out) {
        fprintf(out, "%s%s", line, *line ? " " : "");
        put_text(out, TO_SHELL, word);
        fclose(out);
    }
    return pool_own(pool, text, free) ? text : "";
}

/* In a scratch folder, a path like ./build.sh would not be the one that was meant. */
static void draft_command(struct plan *plan, const struct arguments *arguments, struct pool *pool)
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
    plan->argv = argv;
    plan_set(plan, "workloads", pool_text(pool, "command=%s", line));
}

int draft_timed_plan(struct plan *plan, const struct arguments *arguments, const char *cache,
                     struct pool *pool)
{
    const bool has_command = arguments->command_word_count || arguments->flags[FLAG_COMMAND];
    double seconds;

    if (has_command && arguments->flags[FLAG_WORKLOAD])
        return wrong_call(arguments->command, "give --workload or a command, not both");
    plan_set(plan, "seconds", "auto");
    /* A command cannot be made to bypass the page cache, so no side does by default. */
    plan_set(plan, "cache", has_command ? "warm" : cache);
    if (!has_command)
        plan_set(plan, "workloads", DEFAULT_WORKLOADS);
    if (arguments->command_word_count)
        draft_command(plan, arguments, pool);
    return read_seconds(arguments, MAX_SECONDS, &seconds);
}

/* Lets the flags override the plan, and finishes it. Returns an exit status. */
static int take_flags(struct plan *plan, const struct arguments *arguments, const char *path,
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
            plan_override(plan, plan_keys[flag], values);
    }
    err = plan_finish(plan, &key, pool, &error);
    if (!err)
        return STATUS_OK;
    for (enum flag flag = 0; flag < FLAG_COUNT; flag++)
        if (plan_keys[flag] && strcmp(plan_keys[flag], key) == 0 &&
            (arguments->flags[flag] || !path))
            return wrong_call(arguments->command, "--%s: %s", flag_name(flag), error.text);
    return conclude(fail_in(&error, err, "%s: line %u: \"%s\"", path, plan_line_of(path, key), key),
                    &error);
}

/* Spells out the whole plan, so that it needs no file and no default. */
static const char *command_for(const struct plan *plan, struct pool *pool)
{
    const char *line = "measfs bench";

    for (enum flag flag = 0; flag < FLAG_COUNT; flag++) {
        const struct texts values =
            plan_keys[flag] ? plan_values(plan, plan_keys[flag], pool) : (struct texts){0};

        for (size_t i = 0; i < values.count && *values.items[i]; i++)
            line =
                with_word(pool_text(pool, "%s --%s", line, flag_name(flag)), values.items[i], pool);
    }
    return pool_text(pool, "%s --out DIRECTORY", line);
}

int publish_results(const struct experiment *experiment, results_writer *print,
                    const char *directory, int dir_fd)
{
    int err = dir_fd < 0 ? 0 : results_save(experiment, dir_fd, "results.csv", report_write_csv);

    if (!err && dir_fd >= 0)
        err = results_save(experiment, dir_fd, "report.html", report_write_html);
    print(experiment, stdout);
    fflush(stdout);
    if (err)
        log_line(LOG_ERR, "cannot write the report in %s: %s", directory, strerror(-err));
    else if (dir_fd >= 0)
        log_line(LOG_INFO, "the report is %s/report.html%s", directory,
                 report_can_draw() ? ""
                                   : "; for its charts, install gnuplot and run measfs report");
    return err ? STATUS_FAILED : STATUS_OK;
}

static int play(struct experiment *experiment, const char *directory, int dir_fd,
                struct error *error)
{
    const bool resumes = directory && !experiment->plan.is_timed;
    char path[PATH_MAX];
    int err;

    snprintf(path, sizeof(path), "%s/" RESULTS_NAME, directory ? directory : "");
    if (directory && flock(dir_fd, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK)
        return fail(error, -EBUSY, "another experiment is running in %s", directory);
    err = directory ? runner_resume(experiment, path, error) : 0;
    if (err)
        return err;
    if (resumes)
        runner_print_estimate(experiment, stderr);
    stop_on_signals();
    err = runner_run(experiment, dir_fd, error);
    return err && resumes && job_is_interrupted
               ? fail(error, -EINTR, "interrupted; the same command resumes from %s", path)
               : err;
}

static results_writer *form_for(const struct arguments *arguments, const struct plan *plan,
                                results_writer *write_text)
{
    if (arguments->flags[FLAG_JSON])
        return plan->is_timed ? results_write_briefly : results_write;
    if (arguments->flags[FLAG_MARKDOWN])
        return report_write_markdown;
    return plan->schemes.count ? report_write_choice : write_text;
}

static int status_of_gate(const struct experiment *experiment)
{
    static const int statuses[] = {[GATE_UNDER] = STATUS_OK,
                                   [GATE_UNDECIDED] = STATUS_GATE_UNDECIDED,
                                   [GATE_OVER] = STATUS_GATE_OVER};

    return experiment->plan.has_gate ? statuses[gate_of(experiment)] : STATUS_OK;
}

static int run_plan(struct experiment *experiment, const struct arguments *arguments,
                    results_writer *write_text)
{
    const char *directory = arguments->flags[FLAG_OUT];
    const bool is_dry = arguments->flags[FLAG_DRY_RUN], as_json = arguments->flags[FLAG_JSON];
    struct error error;
    int err, status, dir_fd = -1;

    if (as_json && arguments->flags[FLAG_MARKDOWN])
        return wrong_call(arguments->command, "give --json or --markdown, not both");
    if (!directory && !is_dry && !experiment->plan.is_timed)
        return wrong_call(arguments->command, "give --out DIRECTORY, or --dry-run");
    experiment->command = command_for(&experiment->plan, experiment->pool);
    if (experiment->plan.schemes.count) {
        status = guard_fork(&experiment->plan, &error);
        if (status != IN_RUNNER)
            return status < 0 ? conclude(status, &error) : status;
        stop_on_signals();
    }
    err = experiment_expand(experiment, &error);
    if (err == -ENOPKG && as_json)
        results_write_skipped(experiment, stdout);
    if (!err)
        err = environment_note(experiment, &error);
    if (!err && is_dry && as_json)
        results_write(experiment, stdout);
    else if (!err && is_dry)
        runner_print_estimate(experiment, stdout);
    if (!err && !is_dry && directory && (dir_fd = open_made_directory(directory, &error)) < 0)
        err = dir_fd;
    if (err || is_dry)
        return conclude(err, &error);
    status = conclude(play(experiment, directory, dir_fd, &error), &error);
    if (status == STATUS_OK)
        status = publish_results(experiment, form_for(arguments, &experiment->plan, write_text),
                                 directory, dir_fd);
    /* A program that reads the JSON finds only nulls, so the person behind it is told. */
    for (size_t i = 0; status == STATUS_OK && as_json && i < experiment->comparison_count; i++)
        if (experiment->comparisons[i]->doubt)
            log_line(LOG_WARNING, "no verdict against %s. %s",
                     experiment->comparisons[i]->baseline->variant,
                     doubt_words(experiment->comparisons[i]).text);
    return close_after(dir_fd, status == STATUS_OK ? status_of_gate(experiment) : status);
}

int measure(const struct arguments *arguments, const char *path, plan_drafter *draft,
            results_writer *write_text)
{
    struct pool pool = {0};
    struct experiment experiment = {.pool = &pool};
    struct error error;
    int status = conclude(plan_read(&experiment.plan, path, &pool, &error), &error);

    if (status == STATUS_OK && draft)
        status = draft(&experiment.plan, arguments, &pool);
    if (status == STATUS_OK)
        status = take_flags(&experiment.plan, arguments, path, &pool);
    if (status == STATUS_OK)
        status = run_plan(&experiment, arguments, write_text);
    pool_release(&pool);
    return status;
}
