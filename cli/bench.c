/* measfs bench. */
#include "cli/common/output.h"
#include "cli/report.h"
#include "workloads/bench/plan.h"
#include "workloads/bench/runner.h"

#include <errno.h>
#include <sys/file.h>
#include <unistd.h>

/* The key of a plan that each flag sets. */
static const char *const plan_keys[FLAG_COUNT] = {
    [FLAG_WORKLOAD] = "workloads", [FLAG_TARGET] = "targets",
    [FLAG_VARIANT] = "variants",   [FLAG_CIPHER] = "ciphers",
    [FLAG_CACHE] = "cache",        [FLAG_BLOCK_SIZE] = "block_size",
    [FLAG_THREADS] = "threads",    [FLAG_QUEUE_DEPTH] = "queue_depth",
    [FLAG_SYNC] = "sync",          [FLAG_SIZE] = "size",
    [FLAG_RUNS] = "runs",          [FLAG_MAX_RUNS] = "max_runs",
    [FLAG_DURATION] = "duration",  [FLAG_SEED] = "seed",
    [FLAG_SCRATCH] = "scratch",
};

/* Flags take the place of the file's keys. Returns an exit status. */
static int apply_flags(const struct arguments *arguments, json_t *plan)
{
    const char *key = "";
    struct error error;
    char why[512];

    for (enum flag flag = 0; flag < FLAG_COUNT; flag++)
        if (plan_keys[flag] && arguments->flags[flag])
            json_object_set_new(plan, plan_keys[flag], json_array());
    for (size_t i = 0; i < arguments->given_count; i++) {
        const struct given_flag *given = &arguments->given[i];

        if (plan_keys[given->flag] &&
            json_array_append_new(json_object_get(plan, plan_keys[given->flag]),
                                  json_string(given->value)) != 0)
            return wrong_call(arguments->command, "--%s: its value is not UTF-8",
                              flag_name(given->flag));
    }
    if (plan_normalise(plan, &key, why, sizeof(why)) == 0)
        return STATUS_OK;
    for (enum flag flag = 0; flag < FLAG_COUNT; flag++)
        if (plan_keys[flag] && strcmp(plan_keys[flag], key) == 0 &&
            (arguments->flags[flag] || !arguments->operand_count))
            return wrong_call(arguments->command, "--%s: %s", flag_name(flag), why);
    return conclude(fail(&error, -EINVAL, "%s: line %u: \"%s\": %s", arguments->operands[0],
                         plan_line_of(arguments->operands[0], key), key, why),
                    &error);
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
static json_t *command_json(const json_t *plan)
{
    char *text = NULL;
    size_t size = 0;
    FILE *out = open_memstream(&text, &size);
    json_t *command;

    if (!out)
        return NULL;
    fputs("measfs bench", out);
    for (enum flag flag = 0; flag < FLAG_COUNT; flag++) {
        for (size_t i = 0; plan_keys[flag] && *plan_text(plan, plan_keys[flag]) &&
                           i < count_at(plan, plan_keys[flag]);
             i++) {
            fprintf(out, " --%s ", flag_name(flag));
            put_shell_word(out, json_string_value(item_at(plan, plan_keys[flag], i)));
        }
    }
    fputs(" --out DIRECTORY", out);
    fclose(out);
    command = json_string(text);
    free(text);
    return command;
}

static int conduct(json_t *results, const char *directory, int dir_fd, struct error *error)
{
    char path[PATH_MAX];
    int err;

    snprintf(path, sizeof(path), "%s/" RESULTS_NAME, directory);
    if (flock(dir_fd, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK)
        return fail(error, -EBUSY, "another experiment is running in %s", directory);
    err = runner_resume(results, &(struct complaint){path, error->text, sizeof(error->text)});
    if (err)
        return err;
    runner_print_estimate(results, stderr);
    stop_on_signals();
    err = runner_run(results, dir_fd, stderr, error->text, sizeof(error->text));
    return err == -EINTR ? fail(error, err, "interrupted; the same command resumes from %s", path)
                         : err;
}

static int run_plan(const struct arguments *arguments, json_t *plan)
{
    const char *directory = arguments->flags[FLAG_OUT];
    struct error error;
    json_t *cells = plan_expand(plan, error.text, sizeof(error.text));
    json_t *results =
        cells ? json_with(runner_begin(json_incref(plan), cells), "command", command_json(plan))
              : NULL;
    int dir_fd, status = STATUS_OK;

    if (!results)
        return conclude(cells ? fail(&error, -ENOMEM, "out of memory") : -EINVAL, &error);
    if (arguments->flags[FLAG_DRY_RUN] && arguments->flags[FLAG_JSON]) {
        results_write_json(results, stdout);
    } else if (arguments->flags[FLAG_DRY_RUN]) {
        runner_print_estimate(results, stdout);
    } else {
        dir_fd = open_made_directory(directory, &error);
        status =
            conclude(dir_fd < 0 ? dir_fd : conduct(results, directory, dir_fd, &error), &error);
        if (status == STATUS_OK)
            status = publish_results(results, directory, dir_fd, arguments->flags[FLAG_JSON]);
        if (dir_fd >= 0)
            close(dir_fd);
    }
    json_decref(results);
    return status;
}

static int run(const struct arguments *arguments)
{
    struct error error;
    json_t *plan =
        arguments->operand_count
            ? plan_load(&(struct complaint){arguments->operands[0], error.text, sizeof(error.text)})
            : json_object();
    int status = plan ? apply_flags(arguments, plan) : conclude(-EINVAL, &error);

    if (status == STATUS_OK && !arguments->flags[FLAG_OUT] && !arguments->flags[FLAG_DRY_RUN])
        status = wrong_call(arguments->command, "give --out DIRECTORY, or --dry-run");
    if (status == STATUS_OK)
        status = run_plan(arguments, plan);
    json_decref(plan);
    return status;
}

const struct command bench_command = {
    .name = "bench",
    .operands = "[PLAN.json|hdd-vs-nvme|dd-vs-database]",
    .summary = "run an experiment and write its report",
    .details = "Runs every combination of workload, parameters, target, variant and cipher,\n"
               "interleaved, and writes results.json, results.csv and report.html. A LIST has\n"
               "commas, or its flag repeated. Flags override the plan. The same command resumes\n"
               "an interrupted experiment.\n\n"
               "Workloads: seq-read, seq-write, rand-read, rand-write, metadata, database,\n"
               "fileserver, mailserver, webserver, dd, fio=JOBFILE, trace=TRACE, command=TEXT.",
    .example =
        "measfs bench hdd-vs-nvme --target slow=/srv/hdd --target fast=/srv/nvme --out results",
    .flags = TAKES(FLAG_WORKLOAD) | TAKES(FLAG_TARGET) | TAKES(FLAG_VARIANT) | TAKES(FLAG_CIPHER) |
             TAKES(FLAG_CACHE) | TAKES(FLAG_BLOCK_SIZE) | TAKES(FLAG_THREADS) |
             TAKES(FLAG_QUEUE_DEPTH) | TAKES(FLAG_SYNC) | TAKES(FLAG_SIZE) | TAKES(FLAG_RUNS) |
             TAKES(FLAG_MAX_RUNS) | TAKES(FLAG_DURATION) | TAKES(FLAG_SEED) | TAKES(FLAG_SCRATCH) |
             TAKES(FLAG_DRY_RUN) | TAKES(FLAG_OUT) | TAKES(FLAG_JSON),
    .min_operands = 0,
    .max_operands = 1,
    .run = run,
};
