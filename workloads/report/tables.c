/* The results for a terminal and for a spreadsheet. */
#include "workloads/report/escape.h"
#include "workloads/report/publish.h"
#include "workloads/report/remarks.h"
#include "workloads/report/words.h"

#include <errno.h>

static void print_line(FILE *out, const char *text)
{
    put_text(out, TO_TERMINAL, text);
    fputc('\n', out);
}

static void print_caveat(FILE *out, const char *text)
{
    print_line(out, words_of("Note: %s", text).text);
}

static void print_group(const json_t *results, const json_t *first, FILE *out)
{
    const char *cache = text_at(json_object_get(first, "parameters"), "cache");

    fputc('\n', out);
    print_line(
        out,
        words_of("%s%s%s", group_words(first).text, *cache ? ", cache state " : "", cache).text);
    for (size_t i = 0; i < count_at(results, "cells"); i++) {
        const json_t *cell = item_at(results, "cells", i), *comparison;
        struct words change;

        if (!are_of_one_group(first, cell))
            continue;
        comparison = comparison_of(results, cell);
        change = change_against_words(comparison);
        if (json_is_number(json_object_get(comparison, "predicted_cost")))
            change = words_of("%s; predicted %+.0f%%", change.text,
                              -100 * number_at(comparison, "predicted_cost"));
        print_line(out, words_of("  %-13s %21s %3zu runs, %-15s %s", variant_words(cell).text,
                                 mean_words(cell).text, count_at(cell, "runs"), phase_words(cell),
                                 change.text)
                            .text);
    }
}

int report_write_summary(const json_t *results, FILE *out)
{
    each_finding(results, print_line, out);
    for (size_t i = 0; i < count_at(results, "cells"); i++)
        if (begins_group(results, i))
            print_group(results, item_at(results, "cells", i), out);
    fputs("\nHigher is better; ± is the 95% interval of the mean.\n", out);
    each_caveat(results, print_caveat, out);
    return ferror(out) ? -EIO : 0;
}

static void put_number(FILE *out, const json_t *value)
{
    fputc(',', out);
    if (json_is_number(value))
        fprintf(out, "%.9g", json_number_value(value));
}

static void put_run(const json_t *cell, size_t run, FILE *out)
{
    static const char *const texts[] = {"workload", "label", "target", "variant", "cipher", "unit"};
    const json_t *trial = item_at(cell, "trials", run);

    for (size_t i = 0; i < sizeof(texts) / sizeof(texts[0]); i++) {
        put_text(out, TO_CSV, text_at(cell, texts[i]));
        fputc(',', out);
    }
    fprintf(out, "%s,%zu", is_true_at(cell, "modelled") ? "true" : "false", run + 1);
    put_number(out, item_at(cell, "runs", run));
    put_number(out, json_object_get(cell, "mean"));
    put_number(out, item_at(cell, "ci95", 0));
    put_number(out, item_at(cell, "ci95", 1));
    put_number(out, json_object_get(trial, "predicted_cost"));
    fputc(',', out);
    put_text(out, TO_CSV, text_at(trial, "phase"));
    fprintf(out, ",%s\r\n", count_at(trial, "disturbed") ? "true" : "false");
}

int report_write_csv(const json_t *results, FILE *out)
{
    fputs("workload,label,target,variant,cipher,unit,modelled,run,value,mean,ci95_low,ci95_high,"
          "predicted_cost,phase,disturbed\r\n",
          out);
    for (size_t i = 0; i < count_at(results, "cells"); i++)
        for (size_t run = 0; run < count_at(item_at(results, "cells", i), "runs"); run++)
            put_run(item_at(results, "cells", i), run, out);
    return ferror(out) ? -EIO : 0;
}
