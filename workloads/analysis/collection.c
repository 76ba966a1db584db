#include "workloads/analysis/collection.h"

#include "workloads/analysis/ratios.h"

#include <math.h>

static size_t count_real_disks(const struct plan *plan)
{
    size_t count = 0;

    for (const struct group *group = plan->groups; group < plan->groups + plan->group_count;
         group++)
        count += is_real_disk(&group->target) && first_group_on(plan, &group->target) == group;
    return count;
}

/* One host's own disk stands for another's, whatever each was called. */
static bool are_same_device(const struct target *a, const struct target *b, const struct plan *of_a,
                            const struct plan *of_b)
{
    if (is_real_disk(a) && is_real_disk(b) && count_real_disks(of_a) == 1 &&
        count_real_disks(of_b) == 1)
        return true;
    return strcmp(a->name, b->name) == 0 && a->is_modelled == b->is_modelled;
}

/* A size that measfs chose follows the disk, and the threads that wait for arrivals follow the
 * cores. Neither makes another load. */
static bool are_same_parameters(const struct group *one, const struct group *other)
{
    const struct parameters *a = &one->parameters, *b = &other->parameters;
    const bool have_spare_threads = has_arrivals(a) && !one->workload->is_command &&
                                    a->threads >= SATURATING_CALLERS &&
                                    b->threads >= SATURATING_CALLERS;

    return a->block_size == b->block_size && (a->threads == b->threads || have_spare_threads) &&
           a->queue_depth == b->queue_depth && a->sync == b->sync && a->cache == b->cache &&
           a->rate == b->rate && a->objective_ns == b->objective_ns &&
           (a->size == b->size || (one->wanted_size && other->wanted_size));
}

static bool are_same_load(const struct table *a, const struct table *b, const struct plan *of_a,
                          const struct plan *of_b)
{
    return strcmp(a->group->label, b->group->label) == 0 &&
           strcmp(a->group->unit, b->group->unit) == 0 &&
           (!a->group->workload->is_command ||
            strcmp(a->group->argument, b->group->argument) == 0) &&
           a->yardstick == b->yardstick && are_same_parameters(a->group, b->group) &&
           are_same_device(&a->group->target, &b->group->target, of_a, of_b);
}

static bool are_same_side(const struct row *a, const struct row *b)
{
    return strcmp(a->side->name, b->side->name) == 0 &&
           strcmp(a->side->cipher, b->side->cipher) == 0;
}

size_t first_result_of(const struct match *match)
{
    size_t result = 0;

    while (!match->rows[result])
        result++;
    return result;
}

size_t count_results_of(const struct match *match)
{
    size_t count = 0;

    for (size_t i = 0; i < MAX_COLLECTED; i++)
        count += match->rows[i] != NULL;
    return count;
}

/* A side that no earlier result has goes after the others of its workload. */
static void add_row(struct collection *collection, size_t result, const struct row *row)
{
    struct match *const end = collection->matches + collection->match_count, *place = end;
    bool is_new_load = true;

    for (struct match *match = collection->matches; match < end; match++) {
        if (!are_same_load(match->first->table, row->table,
                           collection->analyses[first_result_of(match)].plan,
                           collection->analyses[result].plan))
            continue;
        if (!match->rows[result] && are_same_side(match->first, row)) {
            match->rows[result] = row;
            return;
        }
        place = match + 1;
        is_new_load = false;
    }
    memmove(place + 1, place, (size_t)(end - place) * sizeof(*place));
    *place = (struct match){.first = row, .begins_load = is_new_load};
    place->rows[result] = row;
    collection->match_count++;
}

/* As wide as the interval that was printed, and on the scale on which that is symmetric. */
static struct sample cost_sample_of(const struct row *row, const struct plan *plan)
{
    const struct paired_cost *judged = &row->comparisons->judged;
    const size_t runs = row->cell->run_count;
    const double t = critical_t((double)runs - 1, plan->budget.significance);

    if (row->table->yardstick == BY_CAPACITY)
        return (struct sample){runs, judged->cost, (judged->cost - judged->ci95.low) / t};
    return (struct sample){runs, log1p(-judged->cost),
                           (log1p(-judged->ci95.low) - log1p(-judged->ci95.high)) / 2 / t};
}

static struct sample sample_in(const struct collection *collection, const struct match *match,
                               size_t result, enum aspect aspect)
{
    const struct plan *plan = collection->analyses[result].plan;
    const struct row *row = match->rows[result];
    const struct sample unknown = {0, NAN, NAN};

    if (!row || row->cell->run_count < 2)
        return unknown;
    if (aspect == ASPECT_THROUGHPUT)
        return row->table->is_paced ? unknown : row->sample;
    if (aspect == ASPECT_LATENCY)
        return is_latency(row->table->yardstick) ? log_latency_of(row, plan) : unknown;
    return row->comparison_count && !misses_the_cost(row->comparisons) ? cost_sample_of(row, plan)
                                                                       : unknown;
}

static double uncorrected_p(const struct collection *collection, const struct match *match,
                            size_t a, size_t b, enum aspect aspect)
{
    const struct sample one = sample_in(collection, match, a, aspect),
                        other = sample_in(collection, match, b, aspect);

    if (!isfinite(one.mean + one.standard_error + other.mean + other.standard_error))
        return NAN;
    return welch_p(one, other);
}

double difference_p(const struct collection *collection, const struct match *match, size_t a,
                    size_t b, enum aspect aspect)
{
    const double p = uncorrected_p(collection, match, a, b, aspect);

    return isnan(p) ? p : fmin(p * (double)collection->tests[aspect], 1);
}

static void count_tests(struct collection *collection, const struct match *match)
{
    for (enum aspect aspect = 0; aspect < ASPECTS; aspect++)
        for (size_t a = 0; a < collection->count; a++)
            for (size_t b = a + 1; b < collection->count; b++)
                if (!isnan(uncorrected_p(collection, match, a, b, aspect)))
                    collection->tests[aspect]++;
}

int collection_match(struct collection *collection, struct pool *pool, struct error *error)
{
    size_t rows = 0;

    for (size_t i = 0; i < collection->count; i++)
        rows += collection->analyses[i].row_count;
    collection->matches = pool_alloc(pool, rows * sizeof(*collection->matches));
    if (!collection->matches)
        return pool_check(pool, error);
    for (size_t i = 0; i < collection->count; i++)
        for (size_t row = 0; row < collection->analyses[i].row_count; row++)
            add_row(collection, i, &collection->analyses[i].rows[row]);
    for (size_t i = 0; i < collection->match_count; i++)
        count_tests(collection, &collection->matches[i]);
    return 0;
}
