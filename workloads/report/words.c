#include "workloads/report/words.h"

#include "base/text.h"

#include <math.h>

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

struct words figure(double value)
{
    const double size = fabs(value);

    return words_of("%.*f", size >= 100 || size == 0 ? 0 : (int)fmin(2 - floor(log10(size)), 9),
                    value);
}

struct words target_words(const json_t *cell)
{
    return words_of("%s%s", shortened(text_at(cell, "target"), 100).text,
                    is_true_at(cell, "modelled") ? " (modelled)" : "");
}

struct words variant_words(const json_t *cell)
{
    const char *cipher = text_at(cell, "cipher"), *mode = strrchr(cipher, '-');

    return words_of("%s%s%s", text_at(cell, "variant"), *cipher ? " " : "",
                    mode ? mode + 1 : cipher);
}

struct words group_words(const json_t *cell)
{
    return words_of("%s on %s", shortened(label_of(cell), 100).text, target_words(cell).text);
}

struct words mean_words(const json_t *cell)
{
    const double mean = number_at(cell, "mean");

    if (count_at(cell, "runs") < 2)
        return words_of("too few runs");
    return words_of("%s %s ±%.1f%%", figure(mean).text, text_at(cell, "unit"),
                    100 * (number_in(cell, "ci95", 1) / mean - 1));
}

struct words change_words(const json_t *comparison)
{
    if (!is_true_at(comparison, "significant"))
        return words_of("no significant difference");
    return words_of("%+.1f%%, %.2fx", -100 * number_at(comparison, "cost"),
                    number_at(comparison, "ratio"));
}

struct words change_against_words(const json_t *comparison)
{
    if (!comparison)
        return (struct words){""};
    return words_of("%s against %s", change_words(comparison).text,
                    text_at(comparison, "baseline"));
}

const char *phase_words(const json_t *cell)
{
    size_t steady = 0;

    for (size_t i = 0; i < count_at(cell, "trials"); i++)
        steady += text_is(item_at(cell, "trials", i), "phase", "steady");
    if (steady == 0)
        return "whole runs";
    return steady == count_at(cell, "trials") ? "steady phase" : "steady or whole";
}
