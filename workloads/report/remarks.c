#include "workloads/report/remarks.h"

#include <math.h>

/* A sentence can speak of this many targets. */
#define MAX_ANSWERED_TARGETS 4

static enum exposure exposure_of(const struct cell *cell)
{
    return exposure_between(cell->comparison.ci95.low, cell->comparison.ci95.high);
}

static struct words reason_of(const struct cell *cell)
{
    return exposure_of(cell) == CRYPTO_HIDDEN || cell->comparison.ci95.low <= 0
               ? (struct words){""}
               : reason_words(cell->comparison.shares);
}

/* A cost that is sure counts for more than one that is not, and that for more than a hidden one. */
static double weight_of(const struct cell *cell)
{
    const enum exposure crypto = exposure_of(cell);

    return (crypto == CRYPTO_HIDDEN         ? 0
            : crypto == CRYPTO_INCONCLUSIVE ? 2
                                            : 4) +
           fmax(cell->comparison.cost, -1);
}

/* The encrypted cell on a target that speaks most against encryption. `count` is set to all. */
static const struct cell *dearest_on(const struct experiment *experiment, const char *target,
                                     size_t *count)
{
    const struct cell *dearest = NULL;

    *count = 0;
    for (size_t i = 0; i < experiment->costs.count; i++) {
        const struct cell *cell = experiment->costs.cells[i];

        if (!cell_is(cell, "encrypted") || strcmp(cell->target.name, target) != 0)
            continue;
        ++*count;
        dearest = !dearest || weight_of(cell) > weight_of(dearest) ? cell : dearest;
    }
    return dearest;
}

static struct words target_answer(const struct cell *cell, size_t count)
{
    const bool names_workload = count > 1 && exposure_of(cell) != CRYPTO_HIDDEN;

    return words_of("%s on %s, where it takes %s%s%s%s%s", exposure_words(exposure_of(cell)),
                    target_words(cell).text, count > 1 ? "up to " : "",
                    cost_words(cell->comparison.cost, cell->comparison.ci95).text,
                    names_workload ? " of " : "",
                    names_workload ? shortened(label_of(cell), 40).text : "", reason_of(cell).text);
}

struct words answer_to(const struct experiment *experiment)
{
    struct words answer = {""};
    size_t targets = 0, count;

    for (size_t i = 0; i < experiment->costs.count; i++) {
        const struct cell *cell = experiment->costs.cells[i];

        if (dearest_on(experiment, cell->target.name, &count) == cell &&
            ++targets <= MAX_ANSWERED_TARGETS)
            answer = words_of("%s%s%s", answer.text, targets > 1 ? "; it " : "",
                              target_answer(cell, count).text);
    }
    if (targets == 0)
        return answer;
    return words_of("Against the throughput of plain files in measfs, encryption %s%s.",
                    answer.text,
                    targets > MAX_ANSWERED_TARGETS ? "; the other targets follow" : "");
}

static struct words finding_words(const struct cell *cell)
{
    const struct comparison *comparison = &cell->comparison;
    const bool encrypts = cell_is(cell, "encrypted");
    const bool looks_real = comparison->ci95.low > 0 || comparison->ci95.high < 0;
    const struct words subject =
        encrypts ? words_of("%s %s: it", *cell->cipher ? cell->cipher : "encryption",
                            exposure_words(exposure_of(cell)))
                 : words_of("%s", cell->variant);

    return words_of(
        "%s: %s costs %s against %s%s%s.", group_words(cell).text, subject.text,
        cost_words(comparison->cost, comparison->ci95).text, cell->baseline->variant,
        encrypts ? reason_of(cell).text : "",
        comparison->is_significant ? ""
        : looks_real ? ", which is no significant difference, given how many comparisons were made"
                     : ", which is no significant difference, as the interval includes 0");
}

void each_finding(const struct experiment *experiment, remark_writer *say, FILE *out)
{
    for (size_t i = 0; i < experiment->costs.count; i++)
        say(out, finding_words(experiment->costs.cells[i]).text);
    for (size_t i = 0; i < experiment->overheads.count; i++)
        say(out, finding_words(experiment->overheads.cells[i]).text);
}

/* Whether more or calmer runs could change what is said of the cell. */
static bool is_undecided(const struct cell *cell)
{
    if (cell->baseline)
        return cell_is(cell, "encrypted") ? exposure_of(cell) == CRYPTO_INCONCLUSIVE
                                          : !group_is_precise(cell->group);
    for (const struct cell *other = cell->group; other; other = other->next_in_group)
        if (other->baseline)
            return false;
    return !cell->is_precise;
}

static void cell_caveats(const struct cell *cell, bool hit_cap, remark_writer *say, FILE *out)
{
    const struct words name = words_of("%s, %s", group_words(cell).text, variant_words(cell).text);
    const char *disturbance = NULL;
    size_t disturbed = 0;

    if (cell->baseline && cell->comparison.has_carry_over)
        say(out,
            words_of("%s: %s", name.text, carry_over_words(cell->comparison.cost_alone).text).text);
    if (!is_undecided(cell))
        return;
    for (size_t i = 0; i < cell->run_count; i++)
        if (cell->runs[i]->disturbances.count && disturbed++ == 0)
            disturbance = cell->runs[i]->disturbances.items[0];
    say(out, words_of("%s: after %zu runs%s, the interval is too wide to decide.%s", name.text,
                      cell->run_count, hit_cap && !group_is_precise(cell->group) ? ", the cap" : "",
                      disturbed ? words_of(" %zu of them were disturbed, and are kept (%s).",
                                           disturbed, disturbance)
                                      .text
                                : "")
                 .text);
}

/* The warning that most of the cell's runs had, or NULL. */
static const char *usual_warning(const struct cell *cell)
{
    const char *warning = NULL;
    size_t warned = 0;

    for (size_t i = 0; i < cell->run_count; i++)
        if (cell->runs[i]->mount.warnings.count && warned++ == 0)
            warning = cell->runs[i]->mount.warnings.items[0];
    return 2 * warned > cell->run_count ? warning : NULL;
}

/* A warning says that a target was not what got measured, so once for each is enough. */
static bool is_first_warned(const struct experiment *experiment, const struct cell *cell)
{
    for (const struct cell *earlier = experiment->cells; earlier < cell; earlier++)
        if (strcmp(earlier->target.name, cell->target.name) == 0 && usual_warning(earlier) &&
            strcmp(usual_warning(earlier), usual_warning(cell)) == 0)
            return false;
    return true;
}

void each_caveat(const struct experiment *experiment, remark_writer *say, FILE *out)
{
    const bool stopped_by_rule =
        experiment->is_complete && experiment->plan.max_runs && !experiment->plan.runs;

    if (!experiment->is_complete)
        say(out, "The experiment is unfinished; its command resumes it.");
    for (const struct cell *cell = experiment->cells; cell->workload; cell++) {
        cell_caveats(cell, stopped_by_rule, say, out);
        if (usual_warning(cell) && is_first_warned(experiment, cell))
            say(out, words_of("%s: %s", group_words(cell).text, usual_warning(cell)).text);
    }
}
