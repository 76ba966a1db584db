#include "workloads/report/words.h"

#include "base/text.h"
#include "prof/report/report.h"

#include <math.h>
#include <stdarg.h>

struct words words_of(const char *format, ...)
{
    struct words words;
    va_list args;

    va_start(args, format);
    if (vsnprintf(words.text, sizeof(words.text), format, args) >= (int)sizeof(words.text))
        words.text[text_fitting(words.text, sizeof(words.text) - 2)] = '\0';
    va_end(args);
    return words;
}

struct words shortened(const char *text, size_t characters)
{
    size_t cut = 0;

    for (size_t seen = 0; text[cut] && seen < characters; seen++)
        cut += text_character(text + cut).size;
    return words_of("%.*s%s", (int)cut, text, text[cut] ? "\xe2\x80\xa6" : "");
}

struct words figure_words(double value)
{
    const double size = fabs(value);

    return words_of("%.*f", size >= 100 || size == 0 ? 0 : (int)fmin(2 - floor(log10(size)), 9),
                    value);
}

struct words ratio_words(double ratio)
{
    return ratio < 0.1 || ratio >= 10 ? figure_words(ratio) : words_of("%.2f", ratio);
}

struct words cost_words(double cost, struct interval ci95)
{
    return words_of("%s", isnan(cost) ? "-" : measured_phrase(cost, ci95.low, ci95.high).text);
}

struct words measure_words(struct ratio ratio)
{
    const int decimals = ratio.value < 0.1 ? 3 : ratio.value < 10 ? 2 : 1;
    const double steps = pow(10, decimals);

    if (ratio.value <= 0)
        return words_of("-");
    return words_of("%.*f (%.*f-%.*f)", decimals, ratio.value, decimals,
                    floor(steps * ratio.ci95.low + 1e-6) / steps, decimals,
                    ceil(steps * ratio.ci95.high - 1e-6) / steps);
}

struct words doubt_words(const struct comparison *comparison)
{
    if (comparison->doubt == DOUBT_OTHER_CACHE)
        return words_of("%s used a cache where %s went to the disk, so the two had "
                        "different cache states. That happens to a program that asks for O_DIRECT, "
                        "which most schemes ignore. Let it use the page cache on all sides.",
                        variant_words(comparison->side).text, comparison->baseline->variant);
    if (comparison->doubt == DOUBT_NO_WORK)
        return words_of("The command did no work that was seen in its folder, so its run time says "
                        "nothing about "
                        "the disk. Let it work in its current directory, or give --score for a "
                        "figure that it prints.");
    return words_of(
        "The sides %s of work, so their run times cannot be compared: %s did %s times the "
        "I/O of %s. That is usual for a command that runs for a fixed time. Give --score "
        "for the throughput that it prints.",
        comparison->doubt == DOUBT_OTHER_WORK ? "did different amounts"
                                              : "may have done different amounts",
        variant_words(comparison->side).text, measure_words(comparison->work).text,
        comparison->baseline->variant);
}

struct words reason_of(const struct comparison *comparison)
{
    return exposure_of(comparison) == CRYPTO_HIDDEN || !(comparison->paired.ci95.low > 0)
               ? (struct words){""}
               : words_of("%s", reason_phrase(comparison->shares).text);
}

const char *verdict_word(const struct comparison *comparison)
{
    const struct interval ci95 = comparison->paired.ci95;
    const enum exposure crypto = exposure_of(comparison);

    if (comparison->doubt)
        return "no verdict";
    if (comparison->prices_encryption)
        return crypto == CRYPTO_INCONCLUSIVE ? "unclear" : exposure_name(crypto);
    return ci95.low > 0 ? "slower" : ci95.high < 0 ? "faster" : "no clear difference";
}

struct words carry_over_words(double cost_alone)
{
    return words_of(
        "a turn's speed depended on which side ran before it, which is called carry-over. Turns "
        "that followed their own side give a cost of %.0f%%, and the interval covers that too. "
        "More time allows longer turns.",
        100 * cost_alone);
}

struct words target_words(const struct cell *cell)
{
    return words_of("%s%s", shortened(cell->target.name, 100).text,
                    cell->target.is_modelled ? " (modelled)" : "");
}

struct words variant_words(const struct cell *cell)
{
    const char *cipher = cell->cipher, *mode = strrchr(cipher, '-');

    return words_of("%s%s%s", cell->variant, *cipher ? " " : "", mode ? mode + 1 : cipher);
}

struct words group_words(const struct cell *cell)
{
    return words_of("%s%s%s", shortened(label_of(cell), 100).text, *cell->target.name ? " on " : "",
                    target_words(cell).text);
}

struct words mean_words(const struct cell *cell)
{
    const double mean = cell->sample.mean;

    if (cell->run_count < 2)
        return words_of("too few runs");
    return words_of("%s %s ±%.1f%%", figure_words(mean).text, cell->unit,
                    100 * (cell->ci95.high / mean - 1));
}

struct words change_words(const struct comparison *comparison)
{
    if (!comparison->is_significant)
        return words_of(comparison->doubt ? "no verdict" : "no significant difference");
    return words_of("%s %.1f%%, %sx", comparison->paired.cost < 0 ? "gains" : "costs",
                    100 * fabs(comparison->paired.cost),
                    ratio_words(1 - comparison->paired.cost).text);
}

struct words change_against_words(const struct cell *cell)
{
    if (!cell->comparison_count)
        return (struct words){""};
    return words_of("%s against %s", change_words(cell->comparisons).text,
                    cell->comparisons->baseline->variant);
}

const char *phase_words(const struct cell *cell)
{
    size_t steady = 0;

    for (size_t i = 0; i < cell->run_count; i++)
        steady += strcmp(cell->runs[i]->phase, "steady") == 0;
    if (steady == 0)
        return "whole runs";
    return steady == cell->run_count ? "steady" : "steady in some runs";
}
