#include "workloads/report/remarks.h"

#include "prof/verdict/verdict.h"
#include "workloads/report/words.h"

static const char *exposure_words(const struct comparison *comparison)
{
    if (comparison->ci95.high < HIDDEN_BELOW)
        return "is hidden";
    if (!comparison->is_significant || comparison->cost < HIDDEN_BELOW)
        return "may or may not be hidden";
    return comparison->cost < EXPOSED_FROM ? "is partly exposed" : "is exposed";
}

static struct words finding_words(const struct cell *cell)
{
    const struct comparison *comparison = &cell->comparison;
    const char *cipher = *cell->cipher ? cell->cipher : "encryption";
    const struct words subject =
        cell_is(cell, "encrypted")
            ? words_of("%s %s", cipher, exposure_words(comparison))
            : words_of("%s against %s", cell->variant, cell->baseline->variant);
    const bool looks_real = comparison->ci95.low > 0 || comparison->ci95.high < 0;

    return words_of("%s: %s, with %s%s%s (95%% interval %+.1f%% to %+.1f%%).",
                    group_words(cell).text, subject.text,
                    comparison->is_significant ? "throughput " : "", change_words(comparison).text,
                    looks_real && !comparison->is_significant ? " by the corrected test" : "",
                    -100 * comparison->ci95.high, -100 * comparison->ci95.low);
}

void each_finding(const struct experiment *experiment, remark_writer *say, FILE *out)
{
    for (size_t i = 0; i < experiment->costs.count; i++)
        say(out, finding_words(experiment->costs.cells[i]).text);
    for (size_t i = 0; i < experiment->overheads.count; i++)
        say(out, finding_words(experiment->overheads.cells[i]).text);
}

static void cell_caveats(const struct cell *cell, bool hit_cap, remark_writer *say, FILE *out)
{
    const struct words name = words_of("%s, %s", group_words(cell).text, variant_words(cell).text);
    const char *disturbance = NULL, *warning = NULL;
    size_t unsettled = 0, disturbed = 0, warned = 0;

    for (size_t i = 0; i < cell->run_count; i++) {
        const struct run *run = cell->runs[i];

        unsettled += run->never_settled;
        if (run->disturbances.count && disturbed++ == 0)
            disturbance = run->disturbances.items[0];
        if (run->mount.warnings.count && warned++ == 0)
            warning = run->mount.warnings.items[0];
    }
    if (!cell->is_precise)
        say(out, words_of("%s: after %zu runs%s, the interval is still wider than 5%% of the mean.",
                          name.text, cell->run_count, hit_cap ? ", the cap" : "")
                     .text);
    if (unsettled)
        say(out, words_of("%s: %zu of %zu runs never settled, and count as a whole.", name.text,
                          unsettled, cell->run_count)
                     .text);
    if (disturbed)
        say(out, words_of("%s: %zu of %zu runs were disturbed, and are kept (%s).", name.text,
                          disturbed, cell->run_count, disturbance)
                     .text);
    if (2 * warned > cell->run_count)
        say(out, words_of("%s: %s", name.text, warning).text);
}

void each_caveat(const struct experiment *experiment, remark_writer *say, FILE *out)
{
    const bool stopped_by_rule =
        experiment->is_complete && experiment->plan.max_runs && !experiment->plan.runs;

    if (!experiment->is_complete)
        say(out, "The experiment is unfinished; its command resumes it.");
    for (const struct cell *cell = experiment->cells; cell->workload; cell++)
        cell_caveats(cell, stopped_by_rule, say, out);
}
