/* measfs stats. */
#include "base/clock.h"
#include "base/text.h"
#include "cli/common/output.h"
#include "cli/common/ranked.h"
#include "prof/report/report.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#define LINES_PER_HEAD   20
#define RANKED_ROWS_ONCE 20
#define RANKED_ROWS_EACH 5
#define MIB              1048576.0

static int print_file(const struct watch *watch, const char *name, struct error *error)
{
    const struct control_path path = watch_path(watch, name);
    FILE *in = fopen(path.text, "re");
    char text[BUFSIZ];
    size_t size;
    int err;

    if (!in)
        return fail_errno(error, -errno, "%s", path.text);
    while ((size = fread(text, 1, sizeof(text), in)) > 0)
        fwrite(text, 1, size, stdout);
    err = ferror(in) ? fail_errno(error, -errno, "%s", path.text) : 0;
    fclose(in);
    return err;
}

static int print_ranked_snapshot(struct watch *watch, struct ranked_watch *ranked, bool as_json,
                                 bool in_full, struct error *error)
{
    int err = watch_advance(watch, error);

    if (!err)
        err = ranked_take_total(ranked, watch, error);
    if (err)
        return err;
    err = as_json ? ranked_write_json(ranked, watch, stdout)
                  : (in_full ? prof_write_full : prof_write_screen)(watch->window, stdout);
    if (!as_json)
        ranked_print(ranked, RANKED_ROWS_ONCE, stdout);
    return err ? fail_errno(error, err, "cannot write the output") : 0;
}

static void print_head(const struct prof_snapshot *window)
{
    const struct prof_setup *setup = &window->setup;

    printf("# %s%s%sThe fuse layer is %s; p50, p99 and the cost are estimates.\n",
           setup->is_modelled ? "On the modelled " : "",
           setup->is_modelled ? setup->device.name : "", setup->is_modelled ? ". " : "",
           window->transport.uses_kernel ? "sampled" : "calibrated");
    if (setup->passthrough)
        puts("# Under passthrough, reads and writes of plain files are not counted.");
    printf("%7s %7s %7s %7s %7s %8s %8s %5s %7s %8s %7s %5s %s\n", "r/s", "rMiB/s", "w/s", "wMiB/s",
           "other/s", "p50", "p99", "%fuse", "%crypto", "%backing", "%daemon", "%cost", "crypto");
}

/* Without its space, so that every line has the same number of words. */
static struct quantity one_word(struct quantity quantity)
{
    char *space = strchr(quantity.text, ' ');

    if (space)
        memmove(space, space + 1, strlen(space));
    return quantity;
}

static void print_row(const struct prof_snapshot *window)
{
    const struct rates rates = rates_of(window);
    struct prof_op_stats all;
    struct verdict verdict;

    prof_sum_flow(window, PROF_FLOWS, &all);
    verdict_of_snapshot(window, &verdict);
    printf("%7.0f %7.1f %7.0f %7.1f %7.0f ", rates.requests[FLOW_READ], rates.read_bytes / MIB,
           rates.requests[FLOW_WRITE], rates.written_bytes / MIB, rates.requests[FLOW_OTHER]);
    if (all.layers[PROF_TOTAL].count)
        printf("%8s %8s %5.0f %7.0f %8.0f %7.0f ",
               one_word(format_percentile(&all.layers[PROF_TOTAL], 0.50)).text,
               one_word(format_percentile(&all.layers[PROF_TOTAL], 0.99)).text,
               100 * prof_share(&all, PROF_FUSE), 100 * prof_share(&all, PROF_CRYPTO),
               100 * prof_share(&all, PROF_BACKING), 100 * prof_share(&all, PROF_DAEMON));
    else
        printf("%8s %8s %5s %7s %8s %7s ", "-", "-", "-", "-", "-", "-");
    if (verdict.mount.crypto == CRYPTO_UNUSED || finding_lacks_data(&verdict.mount))
        printf("%5s", "-");
    else
        printf("%5.0f", cost_percent(&verdict.mount));
    printf(" %s\n", exposure_name(verdict.mount.crypto));
}

/* What the head says can only change with a reset. */
static void print_window(const struct watch *watch, uint64_t line)
{
    if (watch->was_reset)
        puts("# The statistics were reset.");
    if (line == 0 || watch->was_reset || (line % LINES_PER_HEAD == 0 && isatty(STDOUT_FILENO)))
        print_head(watch->window);
    if (watch->window->enabled || watch->window->elapsed_s > 0)
        print_row(watch->window);
    else
        puts("# Profiling is off.");
}

static void print_heaviest(const struct ranked_watch *ranked)
{
    for (size_t i = 0; i < RANKED_ROWS_EACH && *ranked_row(ranked, i, true).text; i++) {
        if (i == 0)
            printf("    %s\n", ranked_head(ranked, true).text);
        printf("    %s\n", ranked_row(ranked, i, true).text);
    }
    if (count_at(ranked->ranking, "error_ns"))
        printf("# %s\n", ranked_error(ranked).text);
}

/* Keeps to the beat, unless we have fallen behind it. */
static void await_turn(uint64_t *due_ns, uint64_t interval_ns)
{
    const uint64_t now_ns = monotonic_ns();

    *due_ns = (*due_ns + interval_ns > now_ns ? *due_ns : now_ns) + interval_ns;
    sleep_until(*due_ns);
}

static int follow(struct watch *watch, struct ranked_watch *ranked, double interval_s,
                  uint64_t count, bool as_json, struct error *error)
{
    uint64_t due_ns = monotonic_ns();
    int err = 0;

    for (uint64_t line = 0; !err && line < count && fflush(stdout) == 0; line++) {
        if (line)
            await_turn(&due_ns, (uint64_t)(interval_s * NS_PER_S));
        err = watch_advance(watch, error);
        if (!err)
            err = ranked_advance(ranked, watch, error);
        if (!err && !as_json) {
            print_window(watch, line);
            print_heaviest(ranked);
        } else if (!err && (err = ranked_write_json(ranked, watch, stdout)) != 0) {
            fail_errno(error, err, "cannot write the output");
        }
    }
    return err;
}

static int run(const struct arguments *arguments)
{
    char *const *operands = arguments->operands;
    const bool as_json = arguments->flags[FLAG_JSON], in_full = arguments->flags[FLAG_FULL];
    uint64_t count = UINT64_MAX;
    double interval_s = 0;
    struct ranked_watch ranked;
    struct watch watch;
    struct error error;
    int err;

    if (read_interval(arguments, &interval_s) != STATUS_OK ||
        ranked_begin(&ranked, arguments) != STATUS_OK)
        return STATUS_WRONG_CALL;
    if (arguments->operand_count > 2 && !text_to_number(operands[2], 1, UINT64_MAX, &count))
        return wrong_call(arguments->command, "COUNT is a whole number from 1, not '%s'",
                          operands[2]);
    if (in_full && interval_s > 0)
        return wrong_call(arguments->command, "--full is for one report, so give no INTERVAL");
    err = watch_begin(&watch, operands[0], arguments->flags[FLAG_CONTROL], &error);
    if (!err && interval_s > 0)
        err = follow(&watch, &ranked, interval_s, count, as_json, &error);
    else if (!err)
        err = ranked.by ? print_ranked_snapshot(&watch, &ranked, as_json, in_full, &error)
                        : print_file(&watch,
                                     as_json   ? "stats.json"
                                     : in_full ? "stats.full"
                                               : "stats",
                                     &error);
    ranked_end(&ranked);
    watch_end(&watch);
    return conclude(err, &error);
}

const struct command stats_command = {
    .name = "stats",
    .operands = "MOUNT [INTERVAL [COUNT]]",
    .summary = "show a mount's answer on one screen, or a line at a time",
    .details = "Prints the statistics. With INTERVAL, in seconds, it prints one line for the\n"
               "time since the last reset, and then one for each interval. With --json, each is\n"
               "a whole snapshot. --by adds what took the most time.",
    .example = "measfs stats /mnt 1",
    .flags = TAKES(FLAG_BY) | TAKES(FLAG_FULL) | TAKES(FLAG_CONTROL) | TAKES(FLAG_JSON),
    .run = run,
};
