/* Intervals and tests for small samples. Every interval is two-sided, at 95%. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#define SIGNIFICANCE 0.05

struct sample {
    size_t count;
    double mean;
    double standard_error; /* of the mean; 0 for fewer than two values */
};

struct interval {
    double low;
    double high;
};

struct sample sample_of(const double *values, size_t count);

/* An error from rounding is bounded, so an interval takes it so many times, however few the runs.
 */
#define ROUNDING_COVER 2

#define RESAMPLINGS 200

/* The bootstrap's standard error, from a statistic of so many runs that were drawn again each time.
 */
double resampled_error(const double values[RESAMPLINGS], size_t runs);

/* The chance that Student's t with these degrees of freedom is further from 0 than `t`. */
double student_p(double t, double freedom);

/* The inverse: the `t` for which that chance is `significance`, which is 0.001 or more. */
double critical_t(double freedom, double significance);

/* The remaining functions need two values or more in each sample. */

struct interval mean_interval(struct sample sample);

/* Welch's test that the means are equal. */
double welch_p(struct sample a, struct sample b);

/* Of a.mean / b.mean, both positive: a Welch interval on the logarithmic scale. */
struct interval ratio_interval(struct sample a, struct sample b);

/* Holm's correction of `p[index]` for being one of `count` tests. */
double holm_p(const double *p, size_t count, size_t index);

/* By linear interpolation. Sorts `values`. */
double quantile(double *values, size_t count, double fraction);
