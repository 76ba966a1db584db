#include "workloads/report/remarks.h"
#include "prof/report/report.h"

#include "workloads/experiment/environment.h"
#include "workloads/experiment/stopping.h"
#include "workloads/report/choice.h"

#include <math.h>
#include <sys/param.h>

/* A sentence can speak of this many targets. */
#define MAX_ANSWERED_TARGETS 4

/* A cost that is sure counts for more than one that is not, and that for more than a hidden one. */
static double weight_of(const struct comparison *comparison)
{
    const enum exposure crypto = exposure_of(comparison);

    return (crypto == CRYPTO_HIDDEN         ? 0
            : crypto == CRYPTO_INCONCLUSIVE ? 2
                                            : 4) +
           fmax(comparison->paired.cost, -1);
}

const struct comparison *dearest_on(const struct experiment *experiment, const char *target,
                                    size_t *count)
{
    const struct comparison *dearest = NULL;

    *count = 0;
    for (size_t i = 0; i < experiment->cost_count; i++) {
        const struct comparison *comparison = experiment->comparisons[i];

        if (!comparison->prices_encryption || comparison->doubt ||
            strcmp(comparison->side->target.name, target) != 0)
            continue;
        ++*count;
        dearest = !dearest || weight_of(comparison) > weight_of(dearest) ? comparison : dearest;
    }
    return dearest;
}

const char *up_to(const struct experiment *experiment, const struct comparison *dearest)
{
    bool has_others = false;

    for (size_t i = 0; i < experiment->cost_count; i++) {
        const struct comparison *other = experiment->comparisons[i];

        if (other == dearest || !other->prices_encryption ||
            strcmp(other->side->target.name, dearest->side->target.name) != 0)
            continue;
        if (other->paired.cost > dearest->paired.cost)
            return "";
        has_others = true;
    }
    return has_others ? "up to " : "";
}

static struct words target_answer(const struct experiment *experiment,
                                  const struct comparison *dearest, size_t count)
{
    const bool names_workload = count > 1 && exposure_of(dearest) != CRYPTO_HIDDEN;

    return words_of(
        "%s on %s, where it takes %s%s%s%s%s", exposure_words(exposure_of(dearest)),
        target_words(dearest->side).text, up_to(experiment, dearest),
        cost_words(dearest->paired.cost, dearest->paired.ci95).text, names_workload ? " of " : "",
        names_workload ? shortened(label_of(dearest->side), 40).text : "", reason_of(dearest).text);
}

static struct words finding_words(const struct comparison *comparison)
{
    const struct cell *cell = comparison->side;
    const struct interval ci95 = comparison->paired.ci95;
    const struct words subject =
        comparison->prices_encryption
            ? words_of("the cost of %s %s: it", *cell->cipher ? cell->cipher : "encryption",
                       exposure_words(exposure_of(comparison)))
            : variant_words(cell);

    if (comparison->doubt)
        return words_of("%s: there is no verdict on %s against %s.", group_words(cell).text,
                        variant_words(cell).text, comparison->baseline->variant);
    return words_of(
        "%s: %s %s %s against %s%s%s.", group_words(cell).text, subject.text,
        comparison->prices_encryption ? "takes" : "costs",
        cost_words(comparison->paired.cost, ci95).text, comparison->baseline->variant,
        reason_of(comparison).text,
        comparison->is_significant ? ""
        : ci95.low > 0 || ci95.high < 0
            ? ", which is no significant difference, given how many comparisons were made"
            : ", which is no significant difference, as the interval includes 0");
}

/* Where nothing is about encryption, the side that loses most is the answer. */
static struct words largest_cost_words(const struct experiment *experiment)
{
    const struct comparison *largest = NULL;

    for (size_t i = 0; i < experiment->cost_count; i++)
        if (!largest || largest->doubt ||
            experiment->comparisons[i]->paired.cost > largest->paired.cost)
            largest = experiment->comparisons[i];
    if (!largest)
        return (struct words){""};
    return words_of(
        "%s%s", experiment->cost_count > 1 && !largest->doubt ? "The largest cost is in " : "For ",
        finding_words(largest).text);
}

struct words answer_to(const struct experiment *experiment)
{
    struct words answer = {""};
    size_t targets = 0, count;

    if (experiment->plan.schemes.count)
        return choice_words(experiment);
    for (size_t i = 0; i < experiment->cost_count; i++) {
        const struct comparison *comparison = experiment->comparisons[i];

        if (dearest_on(experiment, comparison->side->target.name, &count) == comparison &&
            ++targets <= MAX_ANSWERED_TARGETS)
            answer = words_of("%s%s%s", answer.text, targets > 1 ? "; it " : "",
                              target_answer(experiment, comparison, count).text);
    }
    if (targets == 0)
        return largest_cost_words(experiment);
    return words_of("Against the throughput of plain files in measfs, encryption's cost %s%s.",
                    answer.text,
                    targets > MAX_ANSWERED_TARGETS ? "; the other targets follow" : "");
}

struct words gate_words(const struct experiment *experiment)
{
    static const char *const outcomes[] = {
        [GATE_UNDER] = "The gate is passed: every cost is shown to be under",
        [GATE_UNDECIDED] = "The gate is undecided: not every cost is shown to be under or over",
        [GATE_OVER] = "The gate is failed: a cost is shown to be over"};

    if (!experiment->plan.has_gate)
        return (struct words){""};
    return words_of("%s %g%%.", outcomes[gate_of(experiment)], 100 * experiment->plan.gate);
}

struct words layout_words(const struct experiment *experiment)
{
    size_t turns = SIZE_MAX, fewest = SIZE_MAX, most = 0;

    for (size_t i = 0; i < experiment->comparison_count; i++) {
        turns = MIN(turns, experiment->comparisons[i]->pairs);
        fewest = MIN(fewest, layouts_of(experiment->comparisons[i]->side));
        most = MAX(most, layouts_of(experiment->comparisons[i]->side));
    }
    if (most == 0 || turns == 0)
        return (struct words){""};
    return words_of("The sides took turns, at least %zu each, %s.", turns,
                    most == 1
                        ? "on the files that they have, so the interval holds for where those lie"
                        : words_of("on %zu%s layouts, each a new set of files", fewest,
                                   most > fewest ? words_of(" to %zu", most).text : "")
                              .text);
}

bool has_measure(const struct experiment *experiment, enum measure measure)
{
    for (size_t i = 0; i < experiment->comparison_count; i++)
        if (experiment->comparisons[i]->ratios[measure].value > 0)
            return true;
    return false;
}

const char measures_legend[] =
    "Each ratio is the side's figure over the baseline's: p50 and p99 are latencies, cpu is the "
    "CPU "
    "time for the same work, and space is the room on the disk for the same content.";

void each_finding(const struct experiment *experiment, remark_writer *say, FILE *out)
{
    for (size_t i = 0; i < experiment->comparison_count; i++)
        say(out, finding_words(experiment->comparisons[i]).text);
}

/* Whether more or calmer runs could change what is said of the cell. */
static bool is_undecided(const struct cell *cell, const struct plan *plan)
{
    if (cell->comparison_count && cell->comparisons->doubt)
        return false;
    if (cell->comparison_count)
        return cell->comparisons->prices_encryption
                   ? exposure_of(cell->comparisons) == CRYPTO_INCONCLUSIVE
                   : !plan->is_timed && !group_is_settled(cell->group, plan);
    for (const struct cell *other = cell->group; other; other = other->next_in_group)
        if (other->comparison_count)
            return false;
    return !cell->is_precise;
}

static struct words cell_words(const struct cell *cell)
{
    return words_of("%s, %s", group_words(cell).text, variant_words(cell).text);
}

static struct words undecided_words(const struct cell *cell, const struct experiment *experiment)
{
    const struct plan *plan = &experiment->plan;
    const bool hit_cap = experiment->is_complete && plan->max_runs && !plan->runs &&
                         !group_is_settled(cell->group, plan);
    const char *disturbance = NULL;
    size_t disturbed = 0;

    for (size_t i = 0; i < cell->run_count; i++)
        if (cell->runs[i]->disturbances.count && disturbed++ == 0)
            disturbance = cell->runs[i]->disturbances.items[0];
    return words_of("%s: after %zu runs%s, the interval is too wide to decide.%s%s",
                    cell_words(cell).text, cell->run_count, hit_cap ? ", the cap" : "",
                    disturbed ? words_of(" %zu of them were disturbed, and are kept (%s).",
                                         disturbed, disturbance)
                                    .text
                              : "",
                    plan->is_timed ? " A larger --seconds narrows it." : "");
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

/* That a command does nothing need not be said for each side. */
static bool is_first_doubted(const struct comparison *doubted)
{
    const struct cell *cell = doubted->side->group;

    while (cell != doubted->side &&
           !(cell->comparison_count && cell->comparisons->doubt == DOUBT_NO_WORK))
        cell = cell->next_in_group;
    return cell == doubted->side || doubted->doubt != DOUBT_NO_WORK;
}

/* One reason is enough, since it is nearly always the same for all of a cell's comparisons. */
static void say_doubts(const struct cell *cell, remark_writer *say, FILE *out)
{
    const struct comparison *doubted = NULL;

    for (size_t i = cell->comparison_count; i-- > 0;)
        doubted = cell->comparisons[i].doubt ? &cell->comparisons[i] : doubted;
    if (doubted && is_first_doubted(doubted))
        say(out,
            words_of("%s has no verdict. %s", group_words(cell).text, doubt_words(doubted).text)
                .text);
    else if (!doubted && cell->comparison_count && cell_was_idle(cell))
        say(out, words_of("%s: the command did no work in its folder, so its score is not about "
                          "the disk.",
                          cell_words(cell).text)
                     .text);
}

static bool has_model(const struct experiment *experiment)
{
    const struct cell *cell = experiment->cells;

    while (cell->workload && !cell->target.is_modelled)
        cell++;
    return cell->workload;
}

void each_caveat(const struct experiment *experiment, remark_writer *say, FILE *out)
{
    const struct plan *plan = &experiment->plan;

    if (!experiment->is_complete)
        say(out, "The experiment is unfinished; its command resumes it.");
    for (size_t i = 0; i < experiment->skipped_count; i++)
        say(out,
            words_of("%s was skipped: %s.", experiment->skipped[i].side, experiment->skipped[i].why)
                .text);
    if (experiment->stalls)
        say(out,
            words_of("The measurement was stalled for %.1f s in all, as by SIGSTOP or a paused "
                     "machine. The rounds that this touched were repeated.",
                     experiment->stalled_s)
                .text);
    if (*fact_text(experiment, CPU_FACT) && has_measure(experiment, MEASURE_CPU))
        say(out, fact_text(experiment, CPU_FACT));
    if (plan->has_score && has_measure(experiment, MEASURE_CPU))
        say(out,
            "For the cpu ratio, a command's work is estimated as its score times its run time.");
    if (!plan->has_score && experiment->cells->works_in_place &&
        has_measure(experiment, MEASURE_P50))
        say(out, "The clock judged the command, and not all of its work can be seen from here. If "
                 "it runs for a fixed time, give --score.");
    if (has_model(experiment) && has_measure(experiment, MEASURE_CPU))
        say(out, "A modelled device stays awake for the end of each delay, which is in the CPU "
                 "time of both sides.");
    for (const struct cell *cell = experiment->cells; cell->workload; cell++) {
        if (cell->comparison_count && cell->comparisons->paired.has_carry_over)
            say(out, words_of("%s: %s", cell_words(cell).text,
                              carry_over_words(cell->comparisons->paired.cost_alone).text)
                         .text);
        say_doubts(cell, say, out);
        if (is_undecided(cell, plan))
            say(out, undecided_words(cell, experiment).text);
        /* A mount's warnings are about its own estimate, which a choice of schemes leaves out. */
        if (!plan->schemes.count && usual_warning(cell) && is_first_warned(experiment, cell))
            say(out, words_of("%s: %s", group_words(cell).text, usual_warning(cell)).text);
    }
}
