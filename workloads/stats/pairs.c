#include "workloads/stats/pairs.h"

#include <math.h>

/* Every comparison is checked, so carry-over has to be clear, and large enough to matter. */
#define CARRY_OVER_SIGNIFICANCE 0.005
#define MIN_CARRY_OVER          0.01

/* Likewise a cost that is still moving. */
#define MOVEMENT_SIGNIFICANCE 0.005
#define MIN_MOVEMENT          0.02

/*
 * What a start-up adds to a turn's time is the same for any length. So in a whole turn it has a
 * quarter of the effect that it has in a brief one, which is a third of the two's difference.
 */
#define MOVEMENT_AHEAD (1.0 / 3)

/* Each half of the batches needs this many for a standard error of its own. */
#define LEAST_IN_HALF 3

static struct work work_plus(struct work a, struct work b, double times)
{
    return (struct work){a.amount + times * b.amount, a.seconds + times * b.seconds};
}

static struct batch batch_plus(struct batch a, struct batch b, double times)
{
    return (struct batch){work_plus(a.all, b.all, times),
                          work_plus(a.after_itself, b.after_itself, times),
                          work_plus(a.brief, b.brief, times)};
}

struct batch batches_sum(const struct batch *batches, size_t count)
{
    struct batch sum = {0};

    for (size_t i = 0; i < count; i++)
        sum = batch_plus(sum, batches[i], 1);
    return sum;
}

void batch_add(struct batch *batch, struct work turn, bool follows_itself)
{
    *batch = batch_plus(
        *batch,
        (struct batch){.all = turn, .after_itself = follows_itself ? turn : (struct work){0}}, 1);
}

/* Not finite if either did nothing. */
static double log_ratio(struct work side, struct work baseline)
{
    return log(side.amount / side.seconds) - log(baseline.amount / baseline.seconds);
}

typedef double statistic(struct batch side, struct batch baseline);

static double overall(struct batch side, struct batch baseline)
{
    return log_ratio(side.all, baseline.all);
}

static double carried_over(struct batch side, struct batch baseline)
{
    return log_ratio(side.after_itself, baseline.after_itself) -
           log_ratio(work_plus(side.all, side.after_itself, -1),
                     work_plus(baseline.all, baseline.after_itself, -1));
}

static double lengthened(struct batch side, struct batch baseline)
{
    return log_ratio(side.all, baseline.all) - log_ratio(side.brief, baseline.brief);
}

/*
 * The jackknife: the standard error follows from how the statistic moves when one batch is left
 * out. Batches, unlike rounds, are long enough to be nearly independent on a machine that drifts.
 */
static struct sample jackknife(statistic *of, const struct batch *side,
                               const struct batch *baseline, size_t count)
{
    const struct batch all = batches_sum(side, count), base = batches_sum(baseline, count);
    const double value = of(all, base), n = (double)count;
    double sum = 0, squares = 0;

    for (size_t i = 0; i < count; i++) {
        const double shift =
            of(batch_plus(all, side[i], -1), batch_plus(base, baseline[i], -1)) - value;

        sum += shift;
        squares += shift * shift;
    }
    return (struct sample){count, value, sqrt(fabs(squares - sum * sum / n) * (n - 1) / n)};
}

static double p_of(struct sample sample)
{
    if (sample.standard_error == 0)
        return sample.mean == 0;
    return student_p(sample.mean / sample.standard_error, (double)sample.count - 1);
}

/* One end moves by the same factor of throughput, so that no cost passes 100%. */
static void cover_too(struct paired_cost *found, double other_cost)
{
    double *end = other_cost < found->cost ? &found->ci95.low : &found->ci95.high;

    *end = 1 - (1 - *end) * (1 - other_cost) / (1 - found->cost);
}

static void look_for_carry_over(struct paired_cost *found, const struct batch *side,
                                const struct batch *baseline, size_t count)
{
    const struct sample carried = jackknife(carried_over, side, baseline, count);
    const double alone = 1 - exp(log_ratio(batches_sum(side, count).after_itself,
                                           batches_sum(baseline, count).after_itself));

    found->has_carry_over = isfinite(carried.standard_error) &&
                            fabs(alone - found->cost) > MIN_CARRY_OVER &&
                            p_of(carried) < CARRY_OVER_SIGNIFICANCE;
    if (!found->has_carry_over)
        return;
    cover_too(found, alone);
    found->cost_alone = alone;
}

/* `log_ahead` is the logarithm of the ratio that the runs are heading for. */
static void note_movement(struct paired_cost *found, enum movement movement, double log_ahead,
                          double p)
{
    const double ahead = -expm1(log_ahead);

    if (found->movement || !(p < MOVEMENT_SIGNIFICANCE && fabs(ahead - found->cost) > MIN_MOVEMENT))
        return;
    cover_too(found, ahead);
    found->movement = movement;
    found->cost_ahead = ahead;
}

/* With time, as when a drive's write cache fills, or with the length of the turns. */
static void look_for_movement(struct paired_cost *found, const struct batch *side,
                              const struct batch *baseline, size_t count)
{
    const struct sample longer = jackknife(lengthened, side, baseline, count);
    const size_t half = count / 2;

    if (half >= LEAST_IN_HALF) {
        const struct sample earlier = jackknife(overall, side, baseline, half);
        const struct sample later = jackknife(overall, side + half, baseline + half, count - half);

        note_movement(found, MOVEMENT_WITH_TIME, later.mean, welch_p(earlier, later));
    }
    if (isfinite(longer.standard_error))
        note_movement(found, MOVEMENT_WITH_LENGTH,
                      log1p(-found->cost) + MOVEMENT_AHEAD * longer.mean, p_of(longer));
}

struct paired_cost paired_cost_of(const struct batch *side, const struct batch *baseline,
                                  size_t count, struct allowance allowance)
{
    const double significance = allowance.significance;
    struct sample ratio = jackknife(overall, side, baseline, count);
    struct paired_cost found;
    double halfwidth;

    if (!isfinite(ratio.standard_error))
        return (struct paired_cost){.cost = NAN};
    ratio.standard_error = hypot(ratio.standard_error, allowance.rounding);
    halfwidth = critical_t((double)count - 1, significance) * ratio.standard_error;
    found = (struct paired_cost){
        .cost = -expm1(ratio.mean),
        .ci95 = {-expm1(ratio.mean + halfwidth), -expm1(ratio.mean - halfwidth)},
        .p = fmin(p_of(ratio) * SIGNIFICANCE / significance, 1),
    };
    look_for_carry_over(&found, side, baseline, count);
    if (allowance.looks_for_movement)
        look_for_movement(&found, side, baseline, count);
    return found;
}
