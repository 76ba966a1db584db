#include "workloads/layout/search.h"

#include "base/clock.h"
#include "base/text.h"

#include <errno.h>
#include <math.h>
#include <sys/param.h>

/* Where nothing is known of a load, bracketing moves by a factor of 4. */
#define BLIND_STRIDE (2 * RATE_STEPS_PER_DOUBLING)

/* At fewer operations a second, a turn says nothing of a 99th percentile. */
#define LEAST_USEFUL_RATE 10

/* A load that misses the objective at this share of its throughput misses it when idle too. */
#define LEAST_SHARE_OF_MOST (1.0 / 64)

/* A probe that missed by far leads down by at most this many steps. */
#define MOST_STEPS_DOWN 6

/* So many probes on end meet the objective only if a hiccup made the bracket too low. */
#define SUSPICIOUS_RUN 6
#define HURRIED_STEPS  4

/* Chance could explain any score of a command that is over at once. */
#define LEAST_SHARE_SCORED 0.5

/* One probe in so many surveys, at each of these numbers of steps below the search in turn. */
#define PROBES_PER_SURVEY 4
static const int survey_steps[] = {16, 32, 8, 48};

static int step_of(double rate)
{
    return (int)floor(RATE_STEPS_PER_DOUBLING * log2(fmax(rate, 1)));
}

static uint64_t rate_of(int step)
{
    return (uint64_t)fmin(round(exp2((double)step / RATE_STEPS_PER_DOUBLING)), JOB_MAX_RATE);
}

void search_begin(struct rate_search *search, const struct job *job, double most_rate)
{
    const double start = job->parameters.rate ? (double)job->parameters.rate : BLIND_START_RATE;

    if (most_rate > 0)
        *search = (struct rate_search){.step = step_of(most_rate / 2),
                                       .lowest_step =
                                           step_of(fmax(LEAST_SHARE_OF_MOST * most_rate,
                                                        fmin(LEAST_USEFUL_RATE, most_rate / 4))),
                                       .stride = RATE_STEPS_PER_DOUBLING};
    else
        *search = (struct rate_search){.step = step_of(start),
                                       .lowest_step = step_of(fmin(LEAST_USEFUL_RATE, start)),
                                       .stride = BLIND_STRIDE};
}

static bool is_surveying(const struct rate_search *search)
{
    return !search->stride && search->probes % PROBES_PER_SURVEY == 0;
}

uint64_t search_next_rate(const struct rate_search *search)
{
    const size_t survey = search->probes / PROBES_PER_SURVEY % COUNT_OF(survey_steps);
    const int below = is_surveying(search) ? survey_steps[survey] : 0;

    return rate_of(MAX(search->step - below, search->lowest_step));
}

static struct probe probe_of_operations(double rate, const struct job *job,
                                        const struct turn_record *turn,
                                        const struct histogram *latency)
{
    const double operations = (double)latency->count;

    return (struct probe){
        .rate = rate,
        .operations = operations,
        .p99_ns = (double)histogram_percentile(latency, 0.99),
        .excess = keeps_up(operations, turn->work.seconds, rate)
                      ? FULL_EXCESS * histogram_share_over(latency, job->parameters.objective_ns)
                      : FULL_EXCESS};
}

/*
 * A client that waits for each answer reports a low latency at any rate, but then a lower score.
 * So a probe counts for no more than that.
 */
static struct probe probe_of_command(struct rate_search *search, double rate, const struct job *job,
                                     const struct turn_record *turn)
{
    const double p99_ns = fmax((double)NS_PER_MS * turn->report.figures[job->p99_figure], 1);
    const double seconds = turn->work.seconds, scored = turn->report.rate * seconds;
    const bool has_kept_up =
        keeps_up(scored, seconds, rate) && turn->report.rate >= LEAST_SHARE_SCORED * rate;

    search->scores_its_rate |=
        scored > 0 && has_kept_up && keeps_up(rate * seconds, seconds, turn->report.rate);
    if (search->scores_its_rate && has_kept_up)
        rate = fmin(rate, turn->report.rate);
    return (struct probe){.rate = rate,
                          .p99_ns = p99_ns,
                          .excess =
                              has_kept_up || !search->scores_its_rate
                                  ? excess_from_p99(p99_ns, (double)job->parameters.objective_ns)
                                  : FULL_EXCESS};
}

/* It strides until it has been on both sides of the capacity, and then bisects. */
static void bracket(struct rate_search *search, bool is_met)
{
    search->has_met |= is_met;
    search->has_missed |= !is_met;
    if (search->has_met && search->has_missed)
        search->stride /= 2;
    else if (!is_met && search->step == search->lowest_step)
        search->stride = 0;
    search->step += is_met ? search->stride : -search->stride;
}

/*
 * A first score below the rate is either in another unit, or all that the command can do. A probe
 * at a rate below that score tells which.
 */
static bool tests_score(struct rate_search *search, double score, double rate)
{
    if (search->has_tested_score || search->scores_its_rate || score <= 0 || score >= rate)
        return false;
    search->has_tested_score = true;
    search->step = step_of(score / 2);
    return true;
}

/* Going down by the excess keeps it where the mean excess is about 1. */
static void follow(struct rate_search *search, double excess)
{
    search->has_upper_bound |= excess > 1;
    search->met_in_a_row = excess <= 1 ? search->met_in_a_row + 1 : 0;
    if (excess <= 1)
        search->step += search->met_in_a_row >= SUSPICIOUS_RUN ? HURRIED_STEPS : 1;
    else
        search->step -= (int)fmin(ceil(excess - 1), MOST_STEPS_DOWN);
}

int search_note(struct rate_search *search, const struct job *job, struct probe_record *record,
                struct error *error)
{
    const double rate = (double)search_next_rate(search);
    struct probe *probe = &record->probe;

    record->is_survey = is_surveying(search);
    *probe = job->workload->is_command
                 ? probe_of_command(search, rate, job, &record->turn)
                 : probe_of_operations(rate, job, &record->turn, &record->latency);
    /* A capacity is in operations, whatever a command's score is in. */
    if (job->workload->is_command)
        record->turn.effort.work = probe->rate * record->turn.work.seconds;
    if (probe->excess <= 1 && rate >= JOB_MAX_RATE)
        return fail(error, -ERANGE,
                    "it met --p99 even at %d operations a second, so it has no capacity to find; "
                    "a command has to take its rate from MEASFS_RATE",
                    JOB_MAX_RATE);
    search->probes += !search->stride;
    if (!search->stride && !record->is_survey)
        follow(search, probe->excess);
    else if (search->stride && !tests_score(search, record->turn.report.rate, rate))
        bracket(search, probe->excess <= 1);
    search->step = MAX(search->step, search->lowest_step);
    return 0;
}

void probing_add(struct probing *probing, struct tally *tally, const struct probe_record *record)
{
    const bool is_near_capacity = record->probe.excess <= 1 && !record->is_survey;

    probing->probes[probing->count++] = record->probe;
    probing->work += record->turn.effort.work;
    if (probing->has_met && !is_near_capacity)
        return;
    if (!probing->has_met && is_near_capacity) {
        *tally = (struct tally){0};
        probing->latency = (struct histogram){0};
        probing->has_met = true;
    }
    tally_add(tally, &record->turn, false);
    histogram_merge(&probing->latency, &record->latency);
}
