#include "workloads/bench/runner.h"

#include "prof/clock.h"
#include "workloads/bench/environment.h"
#include "workloads/bench/plan.h"
#include "workloads/bench/trial.h"
#include "workloads/load/job.h"
#include "workloads/load/pattern.h"

#include <errno.h>
#include <math.h>
#include <unistd.h>

/* Rough costs of a run besides its duration: two mounts, and laying out its files. */
#define MOUNTING_S         0.25
#define LAYOUT_BYTES_PER_S 300e6

json_t *runner_begin(json_t *plan, json_t *cells)
{
    json_t *fingerprint = fingerprint_json(plan, cells);

    return json_pack("{si sb so so so so}", "schema", 1, "complete", false, "plan", plan,
                     "fingerprint", fingerprint, "environment", environment_json(), "cells", cells);
}

/* The fewest runs that a cell will have, or with `at_most` the most. */
static size_t planned_runs(const json_t *results, bool at_most)
{
    const json_t *plan = json_object_get(results, "plan");

    if (plan_number(plan, "runs") > 0)
        return (size_t)plan_number(plan, "runs");
    return at_most ? (size_t)plan_number(plan, "max_runs") : MIN_RUNS;
}

struct estimate {
    size_t runs;
    double seconds;
};

static struct estimate work_left(const json_t *results, bool at_most)
{
    const double duration_s = plan_number(json_object_get(results, "plan"), "duration");
    const size_t wanted = planned_runs(results, at_most);
    struct estimate left = {0};

    for (size_t i = 0; i < count_at(results, "cells") && !is_true_at(results, "complete"); i++) {
        const json_t *cell = item_at(results, "cells", i);
        const size_t runs = count_at(cell, "runs") < wanted ? wanted - count_at(cell, "runs") : 0;

        left.runs += runs;
        left.seconds += (double)runs * (duration_s + MOUNTING_S +
                                        number_at(json_object_get(cell, "parameters"), "size") /
                                            LAYOUT_BYTES_PER_S);
    }
    return left;
}

static void print_duration(double seconds, FILE *out)
{
    if (seconds < 100)
        fprintf(out, "%.0f s", ceil(seconds));
    else
        fprintf(out, seconds < 6000 ? "%.0f min" : "%.1f h",
                seconds / (seconds < 6000 ? 60 : 3600));
}

void runner_print_estimate(const json_t *results, FILE *out)
{
    const struct estimate least = work_left(results, false), most = work_left(results, true);

    fprintf(out, "%zu cells: %zu runs, an estimated ", count_at(results, "cells"), least.runs);
    print_duration(least.seconds, out);
    if (most.runs > least.runs) {
        fprintf(out, "; if the intervals stay wide, up to %zu runs and ", most.runs);
        print_duration(most.seconds, out);
    }
    fputs(".\n", out);
}

int runner_resume(json_t *results, const struct complaint *complaint)
{
    static const char *const parts[] = {"plan", "program", "kernel"};
    const json_t *now = json_object_get(results, "fingerprint");
    json_t *saved;
    int err = 0;

    if (access(complaint->file, F_OK) != 0)
        return 0;
    saved = results_load(complaint);
    for (size_t i = 0; saved && !err && i < sizeof(parts) / sizeof(parts[0]); i++)
        if (!text_is(json_object_get(saved, "fingerprint"), parts[i], text_at(now, parts[i])))
            err = complain(complaint,
                           "the %s has changed since these results, so new runs could not be "
                           "compared with them; choose another --out",
                           parts[i]);
    if (saved && !err && count_at(saved, "cells") != count_at(results, "cells"))
        err = complain(complaint, "\"cells\" are not those of the plan");
    /* Only the measurements are taken over: what is run comes from the plan alone. */
    for (size_t i = 0; saved && !err && i < count_at(saved, "cells"); i++) {
        json_object_set(item_at(results, "cells", i), "runs",
                        json_object_get(item_at(saved, "cells", i), "runs"));
        json_object_set(item_at(results, "cells", i), "trials",
                        json_object_get(item_at(saved, "cells", i), "trials"));
    }
    if (saved && !err) {
        json_object_set(results, "environment", json_object_get(saved, "environment"));
        json_object_set(results, "complete", json_object_get(saved, "complete"));
    }
    json_decref(saved);
    return saved ? err : -EINVAL;
}

/* A group stops as one, so that what is compared was measured over the same stretch of time. */
static bool is_due(const json_t *results, const json_t *cell, size_t round)
{
    if (count_at(cell, "runs") != round)
        return false;
    if (round < planned_runs(results, false))
        return true;
    for (size_t i = 0; i < count_at(results, "cells"); i++) {
        const json_t *other = item_at(results, "cells", i);

        if (are_of_one_group(cell, other) &&
            (!is_true_at(other, "precise") || count_at(other, "runs") > round))
            return true;
    }
    return false;
}

static void shuffle(size_t *order, size_t count, uint64_t seed)
{
    for (size_t i = 0; i < count; i++) {
        const size_t other = random_next(&seed) % (i + 1);

        order[i] = other < i ? order[other] : i;
        order[other] = i;
    }
}

struct session {
    json_t *results;
    int dir_fd;
    FILE *progress;
    char *why;
    size_t why_size;
    uint64_t started_ns;
    size_t done;
};

static int save(const struct session *session)
{
    int err;

    results_analyse(session->results);
    err = results_save(session->dir_fd, RESULTS_NAME, results_write_json, session->results);
    if (err)
        snprintf(session->why, session->why_size, "cannot save " RESULTS_NAME ": %s",
                 strerror(-err));
    return err;
}

static int run_cell(struct session *session, json_t *cell, uint64_t seed)
{
    char name[512];
    size_t left;
    int err;

    snprintf(name, sizeof(name), "%s on %s%s, %s%s%s", label_of(cell),
             is_true_at(cell, "modelled") ? "modelled " : "", text_at(cell, "target"),
             text_at(cell, "variant"), *text_at(cell, "cipher") ? " " : "",
             text_at(cell, "cipher"));
    err = trial_run(cell, json_object_get(session->results, "plan"), seed,
                    &(struct complaint){name, session->why, session->why_size});
    if (err)
        return job_is_interrupted ? -EINTR : err;
    session->done++;
    left = work_left(session->results, false).runs;
    fprintf(session->progress, "[%zu/%zu] %s: %.4g %s", session->done, session->done + left, name,
            number_in(cell, "runs", count_at(cell, "runs") - 1), text_at(cell, "unit"));
    if (left) {
        fputs("; about ", session->progress);
        print_duration((double)(monotonic_ns() - session->started_ns) / 1e9 * (double)left /
                           (double)session->done,
                       session->progress);
        fputs(" left", session->progress);
    }
    fputc('\n', session->progress);
    return save(session);
}

int runner_run(json_t *results, int dir_fd, FILE *progress, char *why, size_t why_size)
{
    struct session session = {results, dir_fd, progress, why, why_size, monotonic_ns(), 0};
    uint64_t seeds = (uint64_t)plan_number(json_object_get(results, "plan"), "seed");
    const size_t count = count_at(results, "cells");
    size_t order[MAX_CELLS];
    int err = 0;

    results_analyse(results);
    for (size_t round = 0; !err && round < planned_runs(results, true); round++) {
        /* One seed for a round, so that every variant is asked for the same offsets. */
        const uint64_t seed = random_next(&seeds);

        shuffle(order, count, seed);
        for (size_t i = 0; !err && i < count; i++) {
            json_t *cell = item_at(results, "cells", order[i]);

            if (is_due(results, cell, round))
                err = job_is_interrupted ? -EINTR : run_cell(&session, cell, seed);
        }
    }
    json_object_set_new(results, "complete", json_boolean(!err));
    return err ? err : save(&session);
}
