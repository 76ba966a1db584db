/* The report as one page that needs nothing else, and its charts as files. */
#include "base/files.h"
#include "base/units.h"
#include "workloads/report/choice_page.h"
#include "workloads/report/escape.h"
#include "workloads/report/publish.h"
#include "workloads/report/remarks.h"

#include <sys/mman.h>

static const char head[] =
    "<!DOCTYPE html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n"
    "<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; style-src "
    "'unsafe-inline'; img-src data:\">\n"
    "<meta name=\"viewport\" content=\"width=device-width\">\n<link rel=\"icon\" href=\"data:,\">\n"
    "<title>measfs report</title>\n<style>\n"
    "body { font: 15px/1.5 sans-serif; color: #1b1b1b; background: white; max-width: 880px; "
    "margin: 2em auto; padding: 0 1em; overflow-wrap: anywhere }\n"
    "h1 + p { font-size: 20px }\n"
    "h2 { margin-top: 2em; border-bottom: 1px solid #ccc }\n"
    "figure { margin: 1.5em 0; break-inside: avoid }\nfigcaption { color: #555; font-size: 13px }\n"
    "svg { width: 100%; height: auto }\n"
    "table { border-collapse: collapse; font-size: 14px }\n"
    "th, td { text-align: left; padding: 2px 1.2em 2px 0; border-bottom: 1px solid #e4e4e4 }\n"
    "pre { background: #f1f1f1; padding: 0.8em; white-space: pre-wrap }\n"
    "</style>\n";

static const char method[] =
    "<p>A cost is the share of throughput that is lost, and is given with its 95% interval. For "
    "each run, the sides got new files and any mounts afresh, unless they are commands that work "
    "in "
    "place. They then took short turns in a seeded "
    "random order, so that they shared the machine's drift. The interval of a cost is taken "
    "between the runs. A difference is significant if p &lt; 0.05 after Holm's correction for all "
    "comparisons here; the intervals are not corrected. Encryption is hidden if the whole interval "
    "of its cost is below 5%, and exposed if all of it is at 10% or more. The reason for a cost is "
    "estimated from the encrypted mount's timings. A modelled target is a queueing model in front "
    "of a faster store, not a real device. The figures hold for this machine, these parameters and "
    "these cache states.</p>\n";

static const char unpaired[] =
    "<p>Some of these results have no pairs of turns, as those of an earlier measfs do not. Their "
    "runs are compared as independent samples, by Welch's test.</p>\n";

static void put_item(FILE *out, const char *text)
{
    put_element(out, "li", text);
}

static void put_note(FILE *out, const char *text)
{
    put_element(out, "p", words_of("Note: %s", text).text);
}

static void put_chart(const struct chart *chart, struct subject subject, FILE *out)
{
    const int fd = memfd_create("svg", MFD_CLOEXEC);
    const int drawn = fd < 0 ? -errno : chart_render(chart, subject, false, fd);
    const off_t size = drawn > 0 ? lseek(fd, 0, SEEK_END) : 0;
    char *picture = size > 0 ? calloc(1, (size_t)size + 1) : NULL;
    const char *svg =
        picture && pread(fd, picture, (size_t)size, 0) == size ? strstr(picture, "<svg") : NULL;

    if (svg) {
        fprintf(out, "<figure>%s", svg);
        put_element(out, "figcaption", chart->caption);
        fputs("</figure>\n", out);
    } else if (drawn) {
        put_element(out, "p",
                    words_of("The %s chart is missing: gnuplot %s.", chart->name,
                             drawn == -ENOENT ? "is not installed" : "failed")
                        .text);
    }
    free(picture);
    if (fd >= 0)
        close(fd);
}

static void put_facts(const struct fact *facts, FILE *out)
{
    fputs("<table>\n", out);
    for (const struct fact *fact = facts; fact->name; fact++) {
        if (fact->text && !*fact->text)
            continue;
        fputs("<tr>", out);
        put_element(out, "th", fact->name);
        put_element(out, "td", fact->text ? fact->text : words_of("%.15g", fact->number).text);
    }
    fputs("</table>\n", out);
}

static void put_measures(const struct experiment *experiment, FILE *out)
{
    if (!has_measure(experiment, MEASURE_P50) && !has_measure(experiment, MEASURE_CPU))
        return;
    fputs("<h2>Besides throughput</h2>\n<table>\n<tr><th>comparison<th>layouts", out);
    for (enum measure measure = 0; measure < MEASURES; measure++)
        if (has_measure(experiment, measure))
            put_element(out, "th", measure_name(&experiment->plan, measure));
    for (size_t i = 0; i < experiment->comparison_count; i++) {
        const struct comparison *comparison = experiment->comparisons[i];

        fputs("<tr>", out);
        put_element(out, "td",
                    words_of("%s: %s against %s", group_words(comparison->side).text,
                             variant_words(comparison->side).text, comparison->baseline->variant)
                        .text);
        put_element(out, "td", words_of("%zu", layouts_of(comparison->side)).text);
        for (enum measure measure = 0; measure < MEASURES; measure++)
            if (has_measure(experiment, measure))
                put_element(out, "td", measure_words(comparison->ratios[measure]).text);
    }
    fputs("</table>\n", out);
    put_element(out, "p", measures_legend);
}

static void add_setting(struct words *all, bool applies, const char *name, const char *value)
{
    if (applies)
        *all = words_of("%s%s%s: %s", all->text, *all->text ? "; " : "", name, value);
}

static struct words settings_words(const struct parameters *set, const char *directory)
{
    struct words all = {""};

    add_setting(&all, set->block_size, "block_size", format_bytes(set->block_size).text);
    add_setting(&all, set->threads, "threads", format_count(set->threads).text);
    add_setting(&all, set->queue_depth, "queue_depth", format_count(set->queue_depth).text);
    add_setting(&all, *set->sync, "sync", set->sync);
    add_setting(&all, set->size, "size", format_bytes(set->size).text);
    add_setting(&all, *set->cache, "cache", set->cache);
    return words_of("%s%s%s", all.text, *directory ? "; in " : "", directory);
}

static void put_group(const struct experiment *experiment, const struct cell *group, FILE *out)
{
    put_element(out, "h2", group_words(group).text);
    put_element(
        out, "p",
        settings_words(&group->parameters, *group->target.name ? group->target.directory : "")
            .text);
    fputs("<table>\n<tr><th>side<th>mean<th>runs<th>phase<th>cost<th>p, corrected\n", out);
    for (const struct cell *cell = group; cell; cell = cell->next_in_group) {
        fputs("<tr>", out);
        put_element(out, "td", variant_words(cell).text);
        put_element(out, "td", mean_words(cell).text);
        put_element(out, "td", words_of("%zu", cell->run_count).text);
        put_element(out, "td", phase_words(cell));
        put_element(out, "td", change_against_words(cell).text);
        put_element(out, "td",
                    cell->comparison_count ? words_of("%.2g", cell->comparisons->p_adjusted).text
                                           : "");
    }
    fputs("</table>\n", out);
    for (const struct chart *chart = group_charts; !experiment->plan.schemes.count && chart->name;
         chart++)
        put_chart(chart, (struct subject){experiment, group}, out);
}

/* The first shows the answer. A choice has only that, since only measfs could show its layers. */
static const struct chart *charts_of(const struct experiment *experiment)
{
    return experiment->plan.schemes.count ? choice_charts : overview_charts;
}

static void put_findings(const struct experiment *experiment, FILE *out)
{
    fputs("<h2>Findings</h2>\n<ul>\n", out);
    each_finding(experiment, put_item, out);
    if (experiment->comparison_count == 0)
        put_item(out, "No two variants with two runs or more were there to compare.");
    fputs("</ul>\n", out);
}

int report_write_html(const struct experiment *experiment, FILE *out)
{
    const struct words answer = answer_to(experiment);
    const struct subject whole = {experiment, NULL};
    bool has_unpaired = false;

    fputs(head, out);
    put_element(out, "h1",
                experiment->plan.sides.count     ? "A comparison"
                : experiment->plan.schemes.count ? "Which encryption to use"
                                                 : "What encryption costs");
    if (*answer.text)
        put_element(out, "p", answer.text);
    if (experiment->plan.has_gate)
        put_element(out, "p", gate_words(experiment).text);
    put_chart(charts_of(experiment), whole, out);
    if (experiment->plan.schemes.count)
        put_choice(experiment, out);
    each_caveat(experiment, put_note, out);
    if (!experiment->plan.schemes.count)
        put_findings(experiment, out);
    put_measures(experiment, out);
    for (const struct chart *chart = charts_of(experiment) + 1; chart->name; chart++)
        put_chart(chart, whole, out);
    for (const struct cell *cell = experiment->cells; cell->workload; cell++)
        has_unpaired |= cell->comparison_count && !cell->comparisons->pairs;
    for (const struct cell *cell = experiment->cells; cell->workload; cell++)
        if (cell->group == cell)
            put_group(experiment, cell, out);
    fprintf(out, "<h2>Method</h2>\n%s%s", method, has_unpaired ? unpaired : "");
    put_facts(experiment->environment, out);
    fputs("<p>To repeat it:</p>\n", out);
    put_element(out, "pre", experiment->command);
    fputs("</html>\n", out);
    return ferror(out) ? -EIO : 0;
}

/* Files are named by number, never by a user's text. Returns how many charts, or a failure. */
static int export_charts(const struct chart *chart, struct subject subject, size_t number,
                         int dir_fd)
{
    int count = 0, drawn = 0;

    for (; chart->name; chart++, count += drawn) {
        for (int is_pdf = 0; is_pdf <= 1; is_pdf++) {
            const struct words name =
                words_of("%zu-%s.%s", number, chart->name, is_pdf ? "pdf" : "svg");
            const int fd = openat(dir_fd, name.text,
                                  O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, 0666);

            if (fd < 0)
                return -errno;
            drawn = close_after(fd, chart_render(chart, subject, is_pdf, fd));
            if (drawn <= 0)
                unlinkat(dir_fd, name.text, 0);
            if (drawn < 0)
                return drawn;
        }
    }
    return count;
}

int report_export_charts(const struct experiment *experiment, int dir_fd)
{
    int count = export_charts(charts_of(experiment), (struct subject){experiment, NULL}, 0, dir_fd);
    size_t number = 1;

    for (const struct cell *cell = experiment->cells; cell->workload; cell++) {
        const struct subject subject = {experiment, cell};
        const int more = count >= 0 && cell->group == cell
                             ? export_charts(group_charts, subject, number++, dir_fd)
                             : 0;

        count = more < 0 ? more : count + more;
    }
    return count;
}
