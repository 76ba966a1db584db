#include "workloads/stats/statistics.h"

#include <math.h>
#include <stdlib.h>

struct sample sample_of(const double *values, size_t count)
{
    struct sample sample = {.count = count};
    double squares = 0;

    for (size_t i = 0; i < count; i++)
        sample.mean += values[i] / (double)count;
    for (size_t i = 0; i < count; i++)
        squares += (values[i] - sample.mean) * (values[i] - sample.mean);
    if (count > 1)
        sample.standard_error = sqrt(squares / (double)(count - 1) / (double)count);
    return sample;
}

double resampled_error(const double values[RESAMPLINGS], size_t runs)
{
    return sample_of(values, RESAMPLINGS).standard_error *
           sqrt(RESAMPLINGS * (double)runs / fmax((double)runs - 1, 1));
}

/* The regularised incomplete beta function, by its continued fraction, for x below its mean. */
static double beta_below_mean(double a, double b, double x)
{
    double tail = 0;

    /* Evaluated from the far end. The terms needed grow with the root of a and b. */
    for (int m = 200 + (int)(4 * sqrt(a + b)); m >= 0; m--) {
        const double even = (m + 1) * (b - m - 1) * x / ((a + 2 * m + 1) * (a + 2 * m + 2));
        const double odd = -(a + m) * (a + b + m) * x / ((a + 2 * m) * (a + 2 * m + 1));

        tail = odd / (1 + even / (1 + tail));
    }
    return exp(lgamma(a + b) - lgamma(a) - lgamma(b) + a * log(x) + b * log1p(-x)) / a / (1 + tail);
}

double student_p(double t, double freedom)
{
    const double a = freedom / 2, b = 0.5, x = freedom / (freedom + t * t);

    if (x <= 0 || x >= 1)
        return x <= 0 ? 0 : 1;
    return x < (a + 1) / (a + b + 2) ? beta_below_mean(a, b, x) : 1 - beta_below_mean(b, a, 1 - x);
}

double critical_t(double freedom, double significance)
{
    double low = 0, high = 1024;

    for (int step = 0; step < 50; step++) {
        const double middle = (low + high) / 2;

        if (student_p(middle, freedom) > significance)
            low = middle;
        else
            high = middle;
    }
    return low;
}

struct interval mean_interval(struct sample sample)
{
    const double halfwidth =
        critical_t((double)sample.count - 1, SIGNIFICANCE) * sample.standard_error;

    return (struct interval){sample.mean - halfwidth, sample.mean + halfwidth};
}

/* Welch and Satterthwaite's degrees of freedom. One of the errors is above 0. */
static double freedom_of(struct sample a, struct sample b)
{
    const double share = pow(a.standard_error / hypot(a.standard_error, b.standard_error), 2);

    return 1 / (share * share / ((double)a.count - 1) +
                (1 - share) * (1 - share) / ((double)b.count - 1));
}

double welch_p(struct sample a, struct sample b)
{
    const double error = hypot(a.standard_error, b.standard_error);

    if (error == 0)
        return a.mean == b.mean;
    return student_p((a.mean - b.mean) / error, freedom_of(a, b));
}

struct interval ratio_interval(struct sample a, struct sample b)
{
    const double ratio = a.mean / b.mean;
    double factor = 1;

    a.standard_error /= a.mean;
    b.standard_error /= b.mean;
    if (a.standard_error > 0 || b.standard_error > 0)
        factor = exp(critical_t(freedom_of(a, b), SIGNIFICANCE) *
                     hypot(a.standard_error, b.standard_error));
    return (struct interval){ratio / factor, ratio * factor};
}

double holm_p(const double *p, size_t count, size_t index)
{
    double adjusted = 0;

    for (size_t i = 0; i < count; i++) {
        size_t not_smaller = 0;

        for (size_t j = 0; p[i] <= p[index] && j < count; j++)
            not_smaller += p[j] >= p[i];
        adjusted = fmax(adjusted, (double)not_smaller * p[i]);
    }
    return fmin(adjusted, 1);
}

static int compare_values(const void *left, const void *right)
{
    const double a = *(const double *)left, b = *(const double *)right;

    return (a > b) - (a < b);
}

double quantile(double *values, size_t count, double fraction)
{
    const double place = fraction * (double)(count - 1);
    const size_t below = (size_t)place;

    qsort(values, count, sizeof(*values), compare_values);
    return below + 1 < count
               ? values[below] + (place - (double)below) * (values[below + 1] - values[below])
               : values[below];
}
