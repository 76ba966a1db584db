#include "workloads/report/words.h"

#include "prof/text/utf8.h"
#include "prof/verdict/verdict.h"

#include <math.h>

void put_text(FILE *out, enum medium medium, const char *text)
{
    const int quote = medium == TO_CSV ? '"' : medium == TO_GNUPLOT ? '\'' : '\0';

    if (quote)
        fputc(quote, out);
    if (medium == TO_CSV && *text &&
        (strchr("=+-@", text[strspn(text, " ")]) || (unsigned char)*text < ' '))
        fputc('\'', out);
    for (const unsigned char *byte = (const unsigned char *)text; *byte; byte++) {
        const bool is_c1 = byte[0] == 0xc2 && byte[1] >= 0x80 && byte[1] < 0xa0;

        byte += is_c1;
        if (is_c1 || *byte < ' ' || *byte == 0x7f)
            fputc(' ', out);
        else if (medium == TO_HTML && strchr("<>&\"'", *byte))
            fprintf(out, "&#%d;", *byte);
        /* gnuplot looks for commands in backquotes before it has understood a doubled quote. */
        else if (medium == TO_GNUPLOT && *byte == '\'')
            fputs("\xe2\x80\x99", out);
        else if (*byte == quote)
            fprintf(out, "%c%c", quote, quote);
        else
            fputc(*byte, out);
    }
    if (quote)
        fputc(quote, out);
}

struct words words_of(const char *format, ...)
{
    struct words words;
    size_t end = sizeof(words.text) - 2;
    va_list args;

    va_start(args, format);
    if (vsnprintf(words.text, sizeof(words.text), format, args) >= (int)sizeof(words.text)) {
        while (end && utf8_is_continuation(words.text[end]))
            end--;
        words.text[end] = '\0';
    }
    va_end(args);
    return words;
}

struct words shortened(const char *text, size_t characters)
{
    size_t cut = 0, seen = 0;

    for (size_t i = 0; text[i]; i++) {
        seen += !utf8_is_continuation(text[i]);
        cut = seen == characters && !utf8_is_continuation(text[i]) ? i : cut;
        if (seen > characters)
            return words_of("%.*s\xe2\x80\xa6", (int)cut, text);
    }
    return words_of("%s", text);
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

static const char *exposure_words(const json_t *comparison)
{
    const double cost = number_at(comparison, "cost");

    if (number_in(comparison, "ci95", 1) < HIDDEN_BELOW)
        return "is hidden";
    if (!is_true_at(comparison, "significant") || cost < HIDDEN_BELOW)
        return "may or may not be hidden";
    return cost < EXPOSED_FROM ? "is partly exposed" : "is exposed";
}

struct words finding_words(const json_t *comparison)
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

const char *phase_words(const json_t *cell)
{
    size_t steady = 0;

    for (size_t i = 0; i < count_at(cell, "trials"); i++)
        steady += text_is(item_at(cell, "trials", i), "phase", "steady");
    if (steady == 0)
        return "whole runs";
    return steady == count_at(cell, "trials") ? "steady phase" : "steady or whole";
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

static void cell_caveats(const json_t *cell, bool hit_cap, void (*say)(FILE *, const char *),
                         FILE *out)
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

void each_caveat(const json_t *results, void (*say)(FILE *out, const char *text), FILE *out)
{
    const char *fixed_runs =
        json_string_value(item_at(json_object_get(results, "plan"), "runs", 0));

    if (json_is_false(json_object_get(results, "complete")))
        say(out, "The experiment is unfinished; its command resumes it.");
    for (size_t i = 0; i < count_at(results, "cells"); i++)
        cell_caveats(item_at(results, "cells", i),
                     fixed_runs && !*fixed_runs && is_true_at(results, "complete"), say, out);
}
