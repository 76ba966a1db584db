#include "workloads/report/words.h"

#include "base/text.h"
#include "base/units.h"
#include "prof/report/report.h"

#include <ctype.h>
#include <math.h>
#include <stdarg.h>
#include <string.h>
#include <sys/param.h>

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

struct words grouped_words(double value)
{
    const double whole = round(value);

    if (!(whole >= 1000 && whole < 1e15))
        return figure_words(value);
    return words_of("%s,%03.0f",
                    whole < 1e6 ? words_of("%.0f", floor(whole / 1000)).text
                                : grouped_words(floor(whole / 1000)).text,
                    fmod(whole, 1000));
}

struct words estimate_words(double value)
{
    const double step = pow(10, floor(log10(value)) - 1);

    return value < 99.5 ? cores_words(value) : grouped_words(step * round(value / step));
}

struct words ratio_words(double ratio)
{
    return ratio < 0.1 || ratio >= 10 ? figure_words(ratio) : words_of("%.2f", ratio);
}

struct words cost_words(double cost, struct interval ci95)
{
    return words_of("%s", isnan(cost) ? "-" : measured_phrase(cost, ci95.low, ci95.high).text);
}

static struct ratio later_of(double cost, struct interval ci95)
{
    return (struct ratio){1 / (1 - cost), {1 / (1 - ci95.low), 1 / (1 - ci95.high)}};
}

static struct words ratio_with_sign(struct ratio ratio, const char *sign)
{
    const int decimals = ratio.value < 0.1 ? 3 : ratio.value < 10 ? 2 : 1;
    const double steps = pow(10, decimals);

    if (!(ratio.value > 0))
        return words_of("-");
    return words_of("%.*f%s (%.*f-%.*f)", decimals, ratio.value, sign, decimals,
                    floor(steps * ratio.ci95.low + 1e-6) / steps, decimals,
                    ceil(steps * ratio.ci95.high - 1e-6) / steps);
}

struct words judged_words(enum yardstick yardstick, double cost, struct interval ci95)
{
    return is_latency(yardstick) ? ratio_with_sign(later_of(cost, ci95), "x")
                                 : cost_words(cost, ci95);
}

const char *yardstick_name(enum yardstick yardstick)
{
    static const char *const names[] = {[BY_THROUGHPUT] = "throughput",
                                        [BY_CAPACITY] = "capacity",
                                        [BY_P99] = "p99",
                                        [BY_MEDIAN] = "median latency",
                                        [BY_SEVERAL] = "speed"};

    return names[yardstick];
}

const char *loss_head(enum yardstick yardstick)
{
    if (yardstick == BY_P99)
        return "p99 ratio (95% CI)";
    return yardstick == BY_MEDIAN ? "median ratio (95% CI)" : "loses (95% CI)";
}

struct words effect_words(enum yardstick yardstick, double cost, struct interval ci95)
{
    if (is_latency(yardstick))
        return words_of("has %s times the %s", measure_words(later_of(cost, ci95)).text,
                        yardstick_name(yardstick));
    return words_of("loses %s", cost_words(cost, ci95).text);
}

struct words loss_words(const struct comparison *comparison)
{
    return comparison->doubt ? words_of("no verdict")
                             : judged_words(comparison->row->table->yardstick,
                                            comparison->judged.cost, comparison->judged.ci95);
}

struct ratio kept_of(struct paired_cost paired)
{
    return (struct ratio){1 - paired.cost, {1 - paired.ci95.high, 1 - paired.ci95.low}};
}

struct words measure_words(struct ratio ratio)
{
    return ratio_with_sign(ratio, "");
}

struct words doubt_words(const struct comparison *comparison)
{
    if (comparison->doubt == DOUBT_OTHER_CACHE)
        return words_of("%s used a cache where %s went to the disk, so the two had "
                        "different cache states. That happens to a program that asks for O_DIRECT, "
                        "which most schemes ignore. Let it use the page cache on all sides.",
                        side_words(comparison->row).text, side_words(comparison->baseline).text);
    if (comparison->doubt == DOUBT_NO_CAPACITY)
        return words_of(
            "Even %s missed a p99 of %s at every rate that was tried. Give a larger --p99.",
            side_words(comparison->baseline).text,
            format_ns(comparison->row->group->parameters.objective_ns).text);
    if (comparison->doubt == DOUBT_UNTIMED_QUEUE)
        return words_of(
            "%s did not keep the pace, and lost %s of the throughput. Its latency does not show "
            "that, so the load probably waits for each answer before it starts its clock.",
            side_words(comparison->row).text,
            cost_words(comparison->paired.cost, comparison->paired.ci95).text);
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
        side_words(comparison->row).text, measure_words(comparison->work).text,
        side_words(comparison->baseline).text);
}

struct words reason_of(const struct comparison *comparison)
{
    return exposure_of(comparison) == CRYPTO_HIDDEN || !(comparison->judged.ci95.low > 0)
               ? (struct words){""}
               : words_of("%s", reason_phrase(comparison->shares).text);
}

const char *verdict_word(const struct comparison *comparison)
{
    const enum exposure crypto = exposure_of(comparison);

    if (comparison->doubt || misses_the_cost(comparison))
        return "";
    return crypto == CRYPTO_INCONCLUSIVE ? "unclear" : exposure_name(crypto);
}

struct words carry_over_words(double cost_alone)
{
    return words_of(
        "a turn's speed depended on which side ran before it, which is called carry-over. Turns "
        "that followed their own side give a cost of %.0f%%, and the interval covers that too. "
        "More time allows longer turns.",
        100 * cost_alone);
}

struct words side_words(const struct row *row)
{
    return shortened(row->side->title, 76);
}

struct words label_words(const struct group *group)
{
    return shortened(group->label, 76);
}

static bool is_here(const struct target *target)
{
    return !target->is_modelled && strcmp(target->name, DEVICE_HERE) == 0;
}

struct words group_words(const struct analysis *analysis, const struct group *group)
{
    const struct target *target = &group->target;

    if (!target->is_modelled && analysis->plan->target_count == 1)
        return label_words(group);
    return words_of("%s on %s%s", label_words(group).text,
                    is_here(target) ? "this disk" : shortened(target->name, 100).text,
                    target->is_modelled ? " (modelled)" : "");
}

struct words target_words(const struct target *target)
{
    if (target->is_memory || is_here(target))
        return words_of("%s", target->is_memory ? "memory" : "this disk");
    return words_of("%s%s", target->is_modelled ? "the modelled " : "",
                    shortened(target->name, 60).text);
}

struct words on_target_words(const struct target *target)
{
    return words_of("%s %s", target->is_memory ? "in" : "on", target_words(target).text);
}

struct words time_words(double ns)
{
    return words_of("%s", isnan(ns) ? "-" : format_ns((uint64_t)fmin(fmax(ns, 0), 1e18)).text);
}

struct words cores_words(double cores)
{
    if (isnan(cores))
        return words_of("-");
    return words_of("%.*f",
                    fabs(cores) < 0.0995  ? 3
                    : fabs(cores) < 0.995 ? 2
                                          : fabs(cores) < 9.95,
                    cores);
}

struct words mean_words(const struct row *row)
{
    const double mean = row->sample.mean;

    if (row->cell->run_count < 2)
        return words_of("too few runs");
    if (!(mean > 0))
        return words_of("none");
    return words_of("%s %s ±%.1f%%", grouped_words(mean).text, row->group->unit,
                    100 * (row->ci95.high / mean - 1));
}

bool has_yardstick(const struct analysis *analysis, enum yardstick yardstick)
{
    for (size_t i = 0; i < analysis->table_count; i++)
        if (analysis->tables[i].yardstick == yardstick)
            return true;
    return false;
}

bool has_side(const struct analysis *analysis, enum side_role role)
{
    for (size_t i = 0; i < analysis->row_count; i++)
        if (analysis->rows[i].side->role == role)
            return true;
    return false;
}

bool names_add(struct names *names, const char *name)
{
    for (size_t i = 0; i < MIN(names->count, (size_t)MOST_NAMED); i++)
        if (strcmp(names->items[i].text, name) == 0)
            return false;
    if (names->count++ < MOST_NAMED)
        names->items[names->count - 1] = words_of("%s", name);
    return true;
}

const char *list_separator(size_t index, size_t count)
{
    if (index == 0)
        return "";
    return index + 1 == count ? " and " : ", ";
}

struct words names_words(const struct names *names)
{
    const size_t named = names->count > MOST_NAMED ? MOST_NAMED - 1 : names->count;
    struct words all = {""};

    for (size_t i = 0; i < named; i++)
        all = words_of("%s%s%s", all.text, list_separator(i, names->count), names->items[i].text);
    return named < names->count ? words_of("%s and %zu more", all.text, names->count - named) : all;
}

static bool passes_in(const struct table *table, comparison_test *test, int argument)
{
    for (const struct row *row = table->rows; row < table->rows + table->count; row++)
        for (size_t i = 0; i < row->comparison_count; i++)
            if (test(&row->comparisons[i], argument))
                return true;
    return false;
}

struct names groups_where(const struct analysis *analysis, comparison_test *test, int argument)
{
    struct names groups = {0};

    for (size_t i = 0; i < analysis->table_count; i++)
        if (passes_in(&analysis->tables[i], test, argument))
            names_add(&groups, group_words(analysis, analysis->tables[i].group).text);
    return groups;
}

struct words sentence_about(const struct analysis *analysis, const struct names *groups,
                            const char *clause)
{
    if (groups->count == 0)
        return (struct words){""};
    if (groups->count == analysis->table_count)
        return words_of("%c%s", toupper((unsigned char)*clause), clause + 1);
    return words_of("For %s, %s", names_words(groups).text, clause);
}
