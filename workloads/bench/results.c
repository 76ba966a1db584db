#include "workloads/bench/results.h"

#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <sys/param.h>
#include <unistd.h>

#define RESULTS_MAX_BYTES ((size_t)256 << 20)

size_t numbers_at(const json_t *object, const char *key, double *into, size_t capacity)
{
    const size_t count = MIN(count_at(object, key), capacity);

    for (size_t i = 0; i < count; i++)
        into[i] = number_in(object, key, i);
    return count;
}

const char *label_of(const json_t *cell)
{
    return text_at(cell, *text_at(cell, "label") ? "label" : "workload");
}

bool are_of_one_group(const json_t *a, const json_t *b)
{
    return strcmp(label_of(a), label_of(b)) == 0 && text_is(a, "target", text_at(b, "target"));
}

const json_t *comparison_of(const json_t *results, const json_t *cell)
{
    const char *key = text_is(cell, "variant", "plain") ? "overheads" : "comparisons";

    for (size_t i = 0; i < count_at(results, key); i++) {
        const json_t *comparison = item_at(results, key, i);

        if (are_of_one_group(comparison, cell) &&
            text_is(comparison, "variant", text_at(cell, "variant")) &&
            text_is(comparison, "cipher", text_at(cell, "cipher")))
            return comparison;
    }
    return NULL;
}

bool begins_group(const json_t *results, size_t index)
{
    for (size_t i = index; i-- > 0;)
        if (are_of_one_group(item_at(results, "cells", i), item_at(results, "cells", index)))
            return false;
    return true;
}

static struct sample runs_of(const json_t *cell)
{
    double values[MAX_RUNS];

    return sample_of(values, numbers_at(cell, "runs", values, MAX_RUNS));
}

static void analyse_cell(json_t *cell)
{
    const struct sample sample = runs_of(cell);
    const struct interval interval =
        sample.count > 1 ? mean_interval(sample) : (struct interval){0};

    json_object_set_new(cell, "mean", sample.count ? json_real(sample.mean) : json_null());
    json_object_set_new(cell, "ci95",
                        sample.count > 1 ? json_pack("[ff]", interval.low, interval.high)
                                         : json_null());
    json_object_set_new(cell, "precise",
                        json_boolean(sample.count > 1 &&
                                     interval.high - sample.mean <= WIDE_HALFWIDTH * sample.mean));
}

/* The median of what the mount said of itself in each run; null if it never could. */
static json_t *predicted_cost(const json_t *cell)
{
    double costs[MAX_RUNS];
    size_t count = 0;

    for (size_t i = 0; i < MIN(count_at(cell, "trials"), (size_t)MAX_RUNS); i++)
        if (json_is_number(json_object_get(item_at(cell, "trials", i), "predicted_cost")))
            costs[count++] = number_at(item_at(cell, "trials", i), "predicted_cost");
    return count ? json_real(quantile(costs, count, 0.5)) : json_null();
}

static json_t *compare(const json_t *cell, const json_t *baseline)
{
    const struct sample own = runs_of(cell), base = runs_of(baseline);
    const struct interval ratio = ratio_interval(own, base);

    /* clang-format off */
    return json_pack("{ss ss ss sb ss ss ss sf s[ff] sf sf so}",
                     "workload", text_at(cell, "workload"),
                     "label", label_of(cell),
                     "target", text_at(cell, "target"),
                     "modelled", is_true_at(cell, "modelled"),
                     "variant", text_at(cell, "variant"),
                     "cipher", text_at(cell, "cipher"),
                     "baseline", text_at(baseline, "variant"),
                     "cost", 1 - own.mean / base.mean,
                     "ci95", fmax(1 - ratio.high, -1e9), 1 - ratio.low,
                     "ratio", own.mean / base.mean,
                     "p", welch_p(own, base),
                     "predicted_cost", text_is(cell, "variant", "encrypted") ? predicted_cost(cell) : json_null());
    /* clang-format on */
}

static const json_t *baseline_of(const json_t *results, const json_t *cell)
{
    const char *wanted = text_is(cell, "variant", "plain") ? "native" : "plain";

    for (size_t i = 0; i < count_at(results, "cells") && !text_is(cell, "variant", "native"); i++) {
        const json_t *other = item_at(results, "cells", i);

        if (are_of_one_group(cell, other) && text_is(other, "variant", wanted))
            return other;
    }
    return NULL;
}

void results_analyse(json_t *results)
{
    json_t *comparisons = json_array(), *overheads = json_array(), *all[MAX_CELLS];
    double p[MAX_CELLS];
    size_t count = 0;

    for (size_t i = 0; i < count_at(results, "cells"); i++) {
        json_t *cell = item_at(results, "cells", i);
        const json_t *baseline = baseline_of(results, cell);

        analyse_cell(cell);
        if (count_at(cell, "runs") < 2 || count_at(baseline, "runs") < 2)
            continue;
        all[count] = compare(cell, baseline);
        p[count] = number_at(all[count], "p");
        count += json_array_append_new(text_is(cell, "variant", "plain") ? overheads : comparisons,
                                       all[count]) == 0;
    }
    for (size_t i = 0; i < count; i++) {
        const double adjusted = holm_p(p, count, i);

        json_object_set_new(all[i], "p_adjusted", json_real(adjusted));
        json_object_set_new(all[i], "significant", json_boolean(adjusted < SIGNIFICANCE));
    }
    json_object_set_new(results, "comparisons", comparisons);
    json_object_set_new(results, "overheads", overheads);
}

static int check_cell(const json_t *cell, size_t index, const struct complaint *complaint)
{
    static const char *const names[] = {"workload", "target", "variant", "unit"};

    for (size_t i = 0; i < sizeof(names) / sizeof(names[0]); i++)
        if (!*text_at(cell, names[i]))
            return complain(complaint, "\"cells[%zu].%s\" is missing", index, names[i]);
    if (!json_is_array(json_object_get(cell, "runs")) || count_at(cell, "runs") > MAX_RUNS)
        return complain(complaint, "\"cells[%zu].runs\" must be a list of up to %d numbers", index,
                        MAX_RUNS);
    for (size_t i = 0; i < count_at(cell, "runs"); i++)
        if (!(number_in(cell, "runs", i) > 1e-12 && number_in(cell, "runs", i) < 1e15))
            return complain(complaint, "\"cells[%zu].runs[%zu]\" must be a positive number", index,
                            i);
    return 0;
}

json_t *results_load(const struct complaint *complaint)
{
    json_t *results = load_or_complain(complaint, RESULTS_MAX_BYTES);
    int err = results ? 0 : -EINVAL;

    if (!err && number_at(results, "schema") != 1)
        err = complain(complaint, "\"schema\" must be 1");
    if (!err && (count_at(results, "cells") == 0 || count_at(results, "cells") > MAX_CELLS))
        err = complain(complaint, "\"cells\" must be a list of 1 to %d cells", MAX_CELLS);
    for (size_t i = 0; !err && i < count_at(results, "cells"); i++)
        err = check_cell(item_at(results, "cells", i), i, complaint);
    if (!err)
        return results;
    json_decref(results);
    return NULL;
}

int results_save(int dir_fd, const char *name, int (*write)(const json_t *, FILE *),
                 const json_t *results)
{
    char partial[NAME_MAX];
    FILE *out;
    int fd, err;

    snprintf(partial, sizeof(partial), ".%s.partial", name);
    fd = openat(dir_fd, partial, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, 0666);
    if (fd < 0)
        return -errno;
    out = fdopen(fd, "w");
    err = out ? write(results, out) : -ENOMEM;
    if (!err && (fflush(out) != 0 || ferror(out) || fsync(fd) != 0 ||
                 renameat(dir_fd, partial, dir_fd, name) != 0))
        err = errno ? -errno : -EIO;
    if (out)
        fclose(out);
    else
        close(fd);
    if (err)
        unlinkat(dir_fd, partial, 0);
    return err;
}

int results_write_json(const json_t *results, FILE *out)
{
    return json_dumpf(results, out, JSON_COMPACT | JSON_ENSURE_ASCII | JSON_REAL_PRECISION(12)) ||
                   fputc('\n', out) < 0
               ? -EIO
               : 0;
}
