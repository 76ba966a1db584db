#include "workloads/report/answer.h"

#include "prof/report/report.h"
#include "workloads/analysis/decision.h"
#include "workloads/report/choice.h"
#include "workloads/report/devices.h"
#include "workloads/report/headroom.h"

#include <math.h>
#include <string.h>

/* The answer speaks of this many targets. */
#define MAX_ANSWERED_TARGETS 4

static bool has_blind_spot(const struct comparison *comparison, int spot)
{
    return !is_overhead(comparison->row) && (int)comparison->blind_spot == spot;
}

/* Whoever gave the rate need not be told that first. */
static bool is_judged_by_latency(const struct comparison *comparison, int has_rate)
{
    return (comparison->row->group->parameters.rate > 0) == has_rate &&
           is_latency(comparison->row->table->yardstick) && !comparison->doubt &&
           !misses_the_cost(comparison);
}

static const char *blind_spot_words(const struct analysis *analysis, struct pool *pool)
{
    static const char *const clauses[BLIND_SPOTS] = {
        [BLIND_SPOT_OWN_PACE] =
            "the load set its own pace, so its throughput understates the cost, and it "
            "gave no latency to judge it by. A command can report one as --figure " P99_FIGURE
            "=REGEX.",
        [BLIND_SPOT_OVERLOAD] =
            "even the baseline could not keep up with the rate, so the latencies "
            "are those of queues that would go on growing. Give a lower --rate.",
        [BLIND_SPOT_OWN_WORK] = "the load's own computing was the limit, so this test cannot show "
                                "what a busier disk would cost.",
        [BLIND_SPOT_MEMORY] =
            "the data never left memory, so this test cannot show the cost on a disk.",
        [BLIND_SPOT_LOOP] = "the loop device was the limit, so a scheme that ran on it may cost "
                            "more than this test could show."};
    const struct names paced = groups_where(analysis, is_judged_by_latency, false);
    const char *text =
        pool_text(pool, "%s",
                  sentence_about(analysis, &paced,
                                 "the load set its own pace, so it is judged by its latency.")
                      .text);

    for (int spot = BLIND_SPOT_NONE + 1; spot < BLIND_SPOTS; spot++) {
        const struct names groups = groups_where(analysis, has_blind_spot, spot);

        if (groups.count)
            text = pool_text(pool, "%s%s%s", text, *text ? " " : "",
                             sentence_about(analysis, &groups, clauses[spot]).text);
    }
    return text;
}

/* A cost that is sure counts for more than one that is not, and that for more than a hidden one. */
static double weight_of(const struct comparison *comparison)
{
    const enum exposure crypto = exposure_of(comparison);
    const double class = crypto == CRYPTO_HIDDEN ? 0 : crypto == CRYPTO_INCONCLUSIVE ? 2 : 4;

    return class + fmax(comparison->judged.cost, -1);
}

/* The verdicts on measfs's encryption on one target. */
struct verdicts {
    const struct comparison *dearest; /* that speaks most against it; NULL if there are none */
    size_t count;
    bool has_name; /* their command has one that is worth saying */
    double highest_cost;
    struct names hidden; /* the workloads for which the cost of every cipher is */
};

static bool is_hidden_in(const struct table *table)
{
    bool has_verdict = false;

    for (const struct row *row = table->rows; row < table->rows + table->count; row++) {
        for (const struct comparison *at = row->comparisons;
             at < row->comparisons + row->comparison_count; at++) {
            if (at->prices_encryption && !is_hidden(at))
                return false;
            has_verdict |= at->prices_encryption;
        }
    }
    return has_verdict;
}

static struct verdicts verdicts_on(const struct analysis *analysis, const char *target)
{
    struct verdicts found = {.highest_cost = -HUGE_VAL, .has_name = *analysis->plan->command_name};

    for (size_t i = 0; i < analysis->cost_count; i++) {
        const struct comparison *at = analysis->comparisons[i];

        if (!at->prices_encryption || at->doubt || misses_the_cost(at) ||
            strcmp(at->row->group->target.name, target) != 0)
            continue;
        found.count++;
        found.highest_cost = fmax(found.highest_cost, at->judged.cost);
        if (!found.dearest || weight_of(at) > weight_of(found.dearest))
            found.dearest = at;
    }
    for (const struct table *table = analysis->tables;
         table < analysis->tables + analysis->table_count; table++)
        if (strcmp(table->group->target.name, target) == 0 && is_hidden_in(table))
            names_add(&found.hidden, label_words(table->group).text);
    return found;
}

/* What follows "it", and comes before "plain files". */
static struct words toll_words(const struct verdicts *verdicts)
{
    const struct comparison *dearest = verdicts->dearest;
    const enum yardstick yardstick = dearest->row->table->yardstick;
    const bool is_highest = verdicts->count > 1 && dearest->judged.cost >= verdicts->highest_cost;

    if (is_latency(yardstick))
        return words_of("%s of",
                        effect_words(yardstick, dearest->judged.cost, dearest->judged.ci95).text);
    return words_of("takes %s%s of the %s of", is_highest ? "up to " : "", loss_words(dearest).text,
                    yardstick_name(yardstick));
}

/* It names the workloads, since a cost that is hidden for some need not be for others. */
static struct words verdict_words(const struct verdicts *verdicts)
{
    const struct comparison *dearest = verdicts->dearest;
    const struct row *row = dearest->row;
    const struct target *target = &row->group->target;
    const struct words hidden = names_words(&verdicts->hidden);

    return words_of(
        "%s %s, the cost of %s %s: it %s plain files in measfs%s%s.%s",
        target->is_memory ? "In" : "On", target_words(target).text,
        *row->side->cipher ? row->side->cipher : "encryption", exposure_words(exposure_of(dearest)),
        toll_words(verdicts).text,
        row->group->workload->is_command && verdicts->count == 1 && !verdicts->has_name
            ? ""
            : words_of(", for %s", is_hidden(dearest) ? hidden.text : label_words(row->group).text)
                  .text,
        reason_of(dearest).text,
        !is_hidden(dearest) && verdicts->hidden.count
            ? words_of(" It is hidden for %s.", hidden.text).text
            : "");
}

static const char *encryption_answer(const struct analysis *analysis, struct pool *pool)
{
    const char *answer = "";
    size_t targets = 0;

    for (size_t i = 0; i < analysis->cost_count; i++) {
        const struct comparison *at = analysis->comparisons[i];
        const struct verdicts verdicts = verdicts_on(analysis, at->row->group->target.name);

        if (verdicts.dearest == at && ++targets <= MAX_ANSWERED_TARGETS)
            answer = pool_text(pool, "%s%s%s", answer, targets > 1 ? " " : "",
                               verdict_words(&verdicts).text);
    }
    return pool_text(pool, "%s%s", answer,
                     targets > MAX_ANSWERED_TARGETS ? " The table has the other targets." : "");
}

/* A loss that has been shown counts for more than a larger one that has not. */
static bool is_worse(const struct comparison *a, const struct comparison *b)
{
    const bool is_shown = a->judged.ci95.low > 0;

    if (b->doubt)
        return true;
    return is_shown != (b->judged.ci95.low > 0) ? is_shown : a->judged.cost > b->judged.cost;
}

static struct words loss_of_words(const struct comparison *comparison)
{
    const enum yardstick yardstick = comparison->row->table->yardstick;
    const struct words effect =
        effect_words(yardstick, comparison->judged.cost, comparison->judged.ci95);

    return is_latency(yardstick) ? effect
                                 : words_of("%s of the %s", effect.text, yardstick_name(yardstick));
}

static struct words gain_words(const struct comparison *comparison)
{
    const enum yardstick yardstick = comparison->row->table->yardstick;

    if (is_latency(yardstick))
        return loss_of_words(comparison);
    return words_of("has %s times the %s", measure_words(kept_of(comparison->judged)).text,
                    yardstick_name(yardstick));
}

/* Where no verdict or choice is to be given, the side that loses most is the answer. */
static struct words largest_loss_words(const struct analysis *analysis)
{
    const struct comparison *largest = NULL;
    const size_t count = analysis->cost_count ? analysis->cost_count : analysis->comparison_count;
    struct words scope = {""}, side, baseline;

    for (size_t i = 0; i < count; i++)
        if (analysis->comparisons[i]->blind_spot != BLIND_SPOT_OVERLOAD &&
            (!largest || is_worse(analysis->comparisons[i], largest)))
            largest = analysis->comparisons[i];
    if (!largest && count)
        return (struct words){""};
    if (!largest)
        return words_of(
            "Nothing was compared. That takes a side and its baseline, with two runs each.");
    if (largest->doubt)
        return words_of("There is no verdict. The note below says why.");
    if (analysis->table_count > 1 || *analysis->plan->command_name)
        scope = words_of(" for %s", group_words(analysis, largest->row->group).text);
    side = side_words(largest->row);
    baseline = side_words(largest->baseline);
    if (largest->judged.ci95.high < 0)
        return words_of("%s is faster than %s%s: it %s.%s", side.text, baseline.text, scope.text,
                        gain_words(largest).text, count > 1 ? " That is the smallest gain." : "");
    if (largest->judged.ci95.low > 0)
        return words_of("%s is slower than %s%s: it %s.%s", side.text, baseline.text, scope.text,
                        loss_of_words(largest).text,
                        count > 1 ? " That is the largest clear loss." : "");
    return words_of("There is no clear difference between %s and %s%s: %s %s.%s", baseline.text,
                    side.text, scope.text, side.text, loss_of_words(largest).text,
                    count > 1 ? " No other loss is clear either." : "");
}

static const char *finding_of(const struct analysis *analysis, struct pool *pool)
{
    if (!has_side(analysis, SIDE_SCHEME))
        return encryption_answer(analysis, pool);
    return can_choose(analysis) ? choice_answer(analysis, pool) : "";
}

struct answer answer_of(const struct analysis *analysis, struct pool *pool)
{
    const char *caveats = blind_spot_words(analysis, pool), *found = finding_of(analysis, pool);
    const char *finding = *found ? found : pool_text(pool, "%s", largest_loss_words(analysis).text);
    const struct words capacity = capacity_words(analysis), cpu_need = cpu_need_words(analysis);

    return (struct answer){
        {pool_text(pool, "%s%s%s%s", caveats, *caveats && *finding ? " " : "", finding,
                   groups_where(analysis, is_judged_by_latency, true).count
                       ? " A load at a rate is judged by its latency."
                       : ""),
         pool_text(pool, "%s", devices_words(analysis).text),
         pool_text(pool, "%s%s%s", capacity.text, *capacity.text && *cpu_need.text ? " " : "",
                   cpu_need.text)}};
}

const char *answer_to(const struct analysis *analysis, struct pool *pool)
{
    const struct answer answer = answer_of(analysis, pool);
    const char *text = answer.paragraphs[0];

    for (size_t i = 1; i < ANSWER_PARAGRAPHS; i++)
        if (*answer.paragraphs[i])
            text = pool_text(pool, "%s %s", text, answer.paragraphs[i]);
    return text;
}

const char *title_of(const struct analysis *analysis)
{
    if (has_side(analysis, SIDE_SCHEME))
        return "Which encryption to use";
    return has_side(analysis, SIDE_ENCRYPTED) ? "What encryption costs" : "A comparison";
}

struct words gate_words(const struct analysis *analysis)
{
    static const char *const outcomes[] = {[GATE_UNDER] = "every cost is shown to be under",
                                           [GATE_UNDECIDED] =
                                               "not every cost is shown to be under or over",
                                           [GATE_OVER] = "a cost is shown to be over"};
    static const char *const states[] = {
        [GATE_UNDER] = "passed", [GATE_UNDECIDED] = "undecided", [GATE_OVER] = "failed"};
    const struct budget *budget = &analysis->plan->budget;
    const enum gate gate = gate_of(analysis);
    bool is_blind = false;

    if (!budget->has_gate)
        return (struct words){""};
    for (size_t i = 0; i < analysis->cost_count; i++)
        is_blind |= analysis->comparisons[i]->blind_spot != BLIND_SPOT_NONE;
    return words_of(
        "The gate is %s: %s %g%%%s%s.", states[gate], outcomes[gate], 100 * budget->gate,
        has_yardstick(analysis, BY_P99) || has_yardstick(analysis, BY_MEDIAN)
            ? ", in lost throughput or added latency"
            : "",
        is_blind && gate == GATE_UNDER ? ", but this test could not show every cost" : "");
}
