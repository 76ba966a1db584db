/* The names and figures that all forms of the report share. */
#pragma once

#include "workloads/analysis/analysis.h"

/* Cut short, between two characters, if need be. */
struct words {
    char text[1024];
};

struct words words_of(const char *format, ...) PRINTF_LIKE(1);

/* At most `characters`, with an ellipsis for the rest. */
struct words shortened(const char *text, size_t characters);

/* Three significant digits or more, and never an exponent. */
struct words figure_words(double value);

/* The same with commas between the thousands, such as "12,300". */
struct words grouped_words(double value);

/* The same with only two significant digits, such as "12,000". */
struct words estimate_words(double value);

/* A ratio of throughputs, such as "0.76" or "0.0031". */
struct words ratio_words(double ratio);

/* A cost in percent with its interval, which is rounded outwards, such as "15% (13 to 17)". It is
 * "-" for NAN. */
struct words cost_words(double cost, struct interval ci95);

/* The same, but for a latency its ratio, such as "1.40x (1.31-1.50)". */
struct words judged_words(enum yardstick yardstick, double cost, struct interval ci95);

/* What follows a side's name: "loses 15% (13 to 17)", or "has 1.40 (1.31-1.50) times the p99". */
struct words effect_words(enum yardstick yardstick, double cost, struct interval ci95);

/* "throughput", "capacity", "p99" and so on. */
const char *yardstick_name(enum yardstick yardstick);

/* The heading of a column of those. */
const char *loss_head(enum yardstick yardstick);

/* As judged_words() gives it, or "no verdict". */
struct words loss_words(const struct comparison *comparison);

/* The share of the throughput that is kept. */
struct ratio kept_of(struct paired_cost paired);

/* "1.40 (1.31-1.50)", or "-" if it is not known. */
struct words measure_words(struct ratio ratio);

/* A sentence that says why a comparison has no verdict, and what would give it one. */
struct words doubt_words(const struct comparison *comparison);

/* ", mostly for the cipher's work", if the comparison has shown a cost that is not hidden. */
struct words reason_of(const struct comparison *comparison);

/* "hidden", "unclear" and so on, for a comparison that prices encryption. */
const char *verdict_word(const struct comparison *comparison);

/* A sentence that explains carry-over. */
struct words carry_over_words(double cost_alone);

struct words side_words(const struct row *row);
struct words label_words(const struct group *group);

/* The label, and also the target if that is a model or one of several. */
struct words group_words(const struct analysis *analysis, const struct group *group);

/* "the modelled hdd", "memory", or the name of a real target. */
struct words target_words(const struct target *target);

/* "on the modelled hdd", or "in memory". */
struct words on_target_words(const struct target *target);

/* Such as "1.20 ms", or "-" for NAN. */
struct words time_words(double ns);

/* Two significant digits, as in "0.035" or "2.1". "-" for NAN. */
struct words cores_words(double cores);

/* "312 MB/s ±2.1%". */
struct words mean_words(const struct row *row);

bool has_yardstick(const struct analysis *analysis, enum yardstick yardstick);
bool has_side(const struct analysis *analysis, enum side_role role);

/* A sentence that names more is hard to read. */
#define MOST_NAMED 4

/* All zero is an empty list. */
struct names {
    size_t count;
    struct words items[MOST_NAMED];
};

/* Returns false, and adds nothing, for a name that is among the first ones already. */
bool names_add(struct names *names, const char *name);

/* What comes before the item with that index in a list such as "a, b and c". */
const char *list_separator(size_t index, size_t count);

/* "a, b and c", or "a, b, c and 4 more". */
struct words names_words(const struct names *names);

typedef bool comparison_test(const struct comparison *comparison, int argument);

/* The groups that have a comparison which passes the test. */
struct names groups_where(const struct analysis *analysis, comparison_test *test, int argument);

/* A sentence of `clause`, which begins "For a and b, " unless those are all the groups. */
struct words sentence_about(const struct analysis *analysis, const struct names *groups,
                            const char *clause);
