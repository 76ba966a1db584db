#include "workloads/report/remarks.h"

#include "prof/verdict/verdict.h"
#include "workloads/report/words.h"

static const char *exposure_words(const json_t *comparison)
{
    const double cost = number_at(comparison, "cost");

    if (number_in(comparison, "ci95", 1) < HIDDEN_BELOW)
        return "is hidden";
    if (!is_true_at(comparison, "significant") || cost < HIDDEN_BELOW)
        return "may or may not be hidden";
    return cost < EXPOSED_FROM ? "is partly exposed" : "is exposed";
}

static struct words finding_words(const json_t *comparison)
{
    const char *cipher = text_at(comparison, "cipher");
    const struct words subject =
        text_is(comparison, "variant", "encrypted")
            ? words_of("%s %s", *cipher ? cipher : "encryption", exposure_words(comparison))
            : words_of("%s against %s", text_at(comparison, "variant"),
                       text_at(comparison, "baseline"));
    const bool looks_real =
        number_in(comparison, "ci95", 0) > 0 || number_in(comparison, "ci95", 1) < 0;

    return words_of(
        "%s: %s, with %s%s%s (95%% interval %+.1f%% to %+.1f%%).", group_words(comparison).text,
        subject.text, is_true_at(comparison, "significant") ? "throughput " : "",
        change_words(comparison).text,
        looks_real && !is_true_at(comparison, "significant") ? " by the corrected test" : "",
        -100 * number_in(comparison, "ci95", 1), -100 * number_in(comparison, "ci95", 0));
}

size_t each_finding(const json_t *results, remark_writer *say, FILE *out)
{
    const size_t comparisons = count_at(results, "comparisons"),
                 overheads = count_at(results, "overheads");

    for (size_t i = 0; i < comparisons; i++)
        say(out, finding_words(item_at(results, "comparisons", i)).text);
    for (size_t i = 0; i < overheads; i++)
        say(out, finding_words(item_at(results, "overheads", i)).text);
    return comparisons + overheads;
}

static void cell_caveats(const json_t *cell, bool hit_cap, remark_writer *say, FILE *out)
{
    const struct words name = words_of("%s, %s", group_words(cell).text, variant_words(cell).text);
    const size_t trials = count_at(cell, "trials");
    const char *disturbance = NULL, *warning = NULL;
    size_t unsettled = 0, disturbed = 0, warned = 0;

    for (size_t i = 0; i < trials; i++) {
        const json_t *trial = item_at(cell, "trials", i);

        unsettled += !is_true_at(trial, "settled");
        if (json_is_string(item_at(trial, "disturbed", 0)) && disturbed++ == 0)
            disturbance = json_string_value(item_at(trial, "disturbed", 0));
        if (json_is_string(item_at(trial, "warnings", 0)) && warned++ == 0)
            warning = json_string_value(item_at(trial, "warnings", 0));
    }
    if (!is_true_at(cell, "precise"))
        say(out, words_of("%s: after %zu runs%s, the interval is still wider than 5%% of the mean.",
                          name.text, count_at(cell, "runs"), hit_cap ? ", the cap" : "")
                     .text);
    if (unsettled)
        say(out, words_of("%s: %zu of %zu runs never settled, and count as a whole.", name.text,
                          unsettled, trials)
                     .text);
    if (disturbed)
        say(out, words_of("%s: %zu of %zu runs were disturbed, and are kept (%s).", name.text,
                          disturbed, trials, disturbance)
                     .text);
    if (2 * warned > trials)
        say(out, words_of("%s: %s", name.text, warning).text);
}

void each_caveat(const json_t *results, remark_writer *say, FILE *out)
{
    const char *fixed_runs =
        json_string_value(item_at(json_object_get(results, "plan"), "runs", 0));

    if (json_is_false(json_object_get(results, "complete")))
        say(out, "The experiment is unfinished; its command resumes it.");
    for (size_t i = 0; i < count_at(results, "cells"); i++)
        cell_caveats(item_at(results, "cells", i),
                     fixed_runs && !*fixed_runs && is_true_at(results, "complete"), say, out);
}
