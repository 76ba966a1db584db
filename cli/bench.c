/* measfs bench. */
#include "cli/common/output.h"
#include "cli/common/plan_flags.h"
#include "cli/report.h"
#include "workloads/bench/environment.h"
#include "workloads/bench/runner.h"
#include "workloads/files.h"

#include <sys/file.h>

/* Returns an exit status. */
static int make_plan(const struct arguments *arguments, struct plan *plan, struct pool *pool)
{
    const char *path = arguments->operand_count ? arguments->operands[0] : NULL;
    struct error error;
    const int err = plan_read(plan, path, pool, &error);

    return err ? conclude(err, &error) : plan_take_flags(plan, arguments, path, pool);
}

static void put_shell_word(FILE *out, const char *word)
{
    const char safe[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789=./_-";
    const char *quote = word[strspn(word, safe)] ? "'" : "";

    fputs(quote, out);
    for (; *word; word++)
        fputs(*word == '\'' ? "'\\''" : (char[]){*word, '\0'}, out);
    fputs(quote, out);
}

/* Spells out the whole plan, so that it needs no file. */
static const char *command_for(const struct plan *plan, struct pool *pool)
{
    char *text = NULL;
    size_t size = 0;
    FILE *out = open_memstream(&text, &size);

    for (enum flag flag = 0; out && flag < FLAG_COUNT; flag++) {
        const struct texts values =
            plan_key_of(flag) ? plan_values(plan, plan_key_of(flag), pool) : (struct texts){0};

        for (size_t i = 0; i < values.count && *values.items[i]; i++) {
            fprintf(out, " --%s ", flag_name(flag));
            put_shell_word(out, values.items[i]);
        }
    }
    if (out)
        fclose(out);
    return pool_own(pool, text, free) ? pool_text(pool, "measfs bench%s --out DIRECTORY", text)
                                      : "";
}

static int conduct(struct experiment *experiment, const char *directory, int dir_fd,
                   struct error *error)
{
    char path[PATH_MAX];
    int err;

    snprintf(path, sizeof(path), "%s/" RESULTS_NAME, directory);
    if (flock(dir_fd, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK)
        return fail(error, -EBUSY, "another experiment is running in %s", directory);
    err = runner_resume(experiment, path, error);
    if (err)
        return err;
    runner_print_estimate(experiment, stderr);
    stop_on_signals();
    err = runner_run(experiment, dir_fd, error);
    return err == -EINTR ? fail(error, err, "interrupted; the same command resumes from %s", path)
                         : err;
}

static int run_plan(const struct arguments *arguments, struct experiment *experiment)
{
    const char *directory = arguments->flags[FLAG_OUT];
    const bool is_dry = arguments->flags[FLAG_DRY_RUN], as_json = arguments->flags[FLAG_JSON];
    struct error error;
    int err, dir_fd;

    if (!directory && !is_dry)
        return wrong_call(arguments->command, "give --out DIRECTORY, or --dry-run");
    experiment->command = command_for(&experiment->plan, experiment->pool);
    err = experiment_expand(experiment, &error);
    if (!err)
        err = environment_note(experiment, &error);
    if (!err && is_dry && as_json)
        results_write(experiment, stdout);
    else if (!err && is_dry)
        runner_print_estimate(experiment, stdout);
    if (err || is_dry)
        return conclude(err, &error);
    dir_fd = open_made_directory(directory, &error);
    err = dir_fd < 0 ? dir_fd : conduct(experiment, directory, dir_fd, &error);
    return close_after(dir_fd, err ? conclude(err, &error)
                                   : publish_results(experiment, directory, dir_fd, as_json));
}

static int run(const struct arguments *arguments)
{
    struct pool pool = {0};
    struct experiment experiment = {.pool = &pool};
    int status = make_plan(arguments, &experiment.plan, &pool);

    if (status == STATUS_OK)
        status = run_plan(arguments, &experiment);
    pool_release(&pool);
    return status;
}

const struct command bench_command = {
    .name = "bench",
    .operands = "[PLAN.json|hdd-vs-nvme|dd-vs-database]",
    .summary = "run an experiment and write its report",
    .details =
        "Runs every combination of workload, parameters, target, variant and cipher.\n"
        "Variants take short turns. It writes results.json, results.csv and report.html.\n"
        "A LIST has commas, or its flag repeated. Flags override the plan. The same command\n"
        "resumes an interrupted experiment.\n\n"
        "Workloads: seq-read, seq-write, rand-read, rand-write, metadata, database,\n"
        "fileserver, mailserver, webserver, dd, fio=JOBFILE, command=TEXT, trace=TRACE, and\n"
        "paced=TRACE, which keeps the pauses between a trace's operations.",
    .example =
        "measfs bench hdd-vs-nvme --target slow=/srv/hdd --target fast=/srv/nvme --out results",
    .flags = TAKES(FLAG_WORKLOAD) | TAKES(FLAG_TARGET) | TAKES(FLAG_VARIANT) | TAKES(FLAG_CIPHER) |
             TAKES(FLAG_CRYPTO) | TAKES(FLAG_CACHE) | TAKES(FLAG_BLOCK_SIZE) | TAKES(FLAG_THREADS) |
             TAKES(FLAG_QUEUE_DEPTH) | TAKES(FLAG_SYNC) | TAKES(FLAG_SIZE) | TAKES(FLAG_RUNS) |
             TAKES(FLAG_MAX_RUNS) | TAKES(FLAG_DURATION) | TAKES(FLAG_SEED) | TAKES(FLAG_SCRATCH) |
             TAKES(FLAG_DRY_RUN) | TAKES(FLAG_OUT) | TAKES(FLAG_JSON),
    .run = run,
};
