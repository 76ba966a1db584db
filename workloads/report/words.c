#include "workloads/report/words.h"

#include "base/text.h"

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

/* Three significant digits or more, and never an exponent. */
static struct words figure_words(double value)
{
    const double size = fabs(value);

    return words_of("%.*f", size >= 100 || size == 0 ? 0 : (int)fmin(2 - floor(log10(size)), 9),
                    value);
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
    return words_of("%s on %s", shortened(label_of(cell), 100).text, target_words(cell).text);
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
        return words_of("no significant difference");
    return words_of("%+.1f%%, %.2fx", -100 * comparison->cost, comparison->ratio);
}

struct words change_against_words(const struct cell *cell)
{
    if (!cell->baseline)
        return (struct words){""};
    return words_of("%s against %s", change_words(&cell->comparison).text, cell->baseline->variant);
}

const char *phase_words(const struct cell *cell)
{
    size_t steady = 0;

    for (size_t i = 0; i < cell->run_count; i++)
        steady += strcmp(cell->runs[i]->phase, "steady") == 0;
    if (steady == 0)
        return "whole runs";
    return steady == cell->run_count ? "steady phase" : "steady or whole";
}
