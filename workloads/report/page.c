/* The report as one page that needs nothing else, and its charts as files. */
#include "base/units.h"
#include "workloads/report/canvas.h"
#include "workloads/report/escape.h"
#include "workloads/report/publish.h"
#include "workloads/report/remarks.h"

#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <sys/mman.h>
#include <unistd.h>

static const char head[] =
    "<!DOCTYPE html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n"
    "<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; style-src "
    "'unsafe-inline'; img-src data:\">\n"
    "<meta name=\"viewport\" content=\"width=device-width\">\n<link rel=\"icon\" href=\"data:,\">\n"
    "<title>measfs report</title>\n<style>\n"
    "body { font: 15px/1.5 sans-serif; color: #1b1b1b; background: white; max-width: 880px; "
    "margin: 2em auto; padding: 0 1em; overflow-wrap: anywhere }\n"
    "h2 { margin-top: 2em; border-bottom: 1px solid #ccc }\n"
    "figure { margin: 1.5em 0; break-inside: avoid }\nfigcaption { color: #555; font-size: 13px }\n"
    "svg { width: 100%; height: auto }\n"
    "table { border-collapse: collapse; font-size: 14px }\n"
    "th, td { text-align: left; padding: 2px 1.2em 2px 0; border-bottom: 1px solid #e4e4e4 }\n"
    "pre { background: #f1f1f1; padding: 0.8em; white-space: pre-wrap }\n"
    "</style>\n<h1>What encryption costs</h1>\n";

static const char method[] =
    "<p>Runs were interleaved in a seeded random order, each on new files and a fresh mount. "
    "None was dropped. Intervals are Student's, at 95%. A difference is significant if Welch's "
    "test, with Holm's correction for all comparisons here, gives p &lt; 0.05; the intervals are "
    "not corrected. Encryption is hidden if the whole interval of its cost is below 5%, and "
    "exposed if a significant cost is 10% or more. A modelled target is a queueing model in "
    "front of a faster store, not a real device.</p>\n";

static void put_element(FILE *out, const char *tag, const char *text)
{
    fprintf(out, "<%s>", tag);
    put_text(out, TO_HTML, text);
    fprintf(out, "</%s>\n", tag);
}

static void put_item(FILE *out, const char *text)
{
    put_element(out, "li", text);
}

static void put_chart(const struct chart *chart, const json_t *results, const json_t *group,
                      FILE *out)
{
    const int fd = memfd_create("svg", MFD_CLOEXEC);
    const int drawn = fd < 0 ? -errno : chart_render(chart, results, group, false, fd);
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

static void put_settings(json_t *object, FILE *out)
{
    fputs("<table>\n", out);
    for (void *at = json_object_iter(object); at; at = json_object_iter_next(object, at)) {
        const json_t *value = json_object_iter_value(at);
        const char *text = json_string_value(value);

        if (text && !*text)
            continue;
        fputs("<tr>", out);
        put_element(out, "th", json_object_iter_key(at));
        put_element(out, "td", text ? text : words_of("%.15g", json_number_value(value)).text);
    }
    fputs("</table>\n", out);
}

static void put_group(const json_t *results, const json_t *first, FILE *out)
{
    json_t *parameters = json_object_get(first, "parameters");
    struct words settings = {""};

    put_element(out, "h2", group_words(first).text);
    for (void *at = json_object_iter(parameters); at; at = json_object_iter_next(parameters, at)) {
        const json_t *value = json_object_iter_value(at);
        const char *key = json_object_iter_key(at);
        const double number = json_number_value(value);

        settings = words_of("%s%s%s: %s", settings.text, *settings.text ? "; " : "", key,
                            json_is_string(value) ? json_string_value(value)
                            : strstr(key, "size")
                                ? format_bytes((uint64_t)fmin(fmax(number, 0), 1e18)).text
                                : words_of("%g", number).text);
    }
    put_element(out, "p",
                words_of("%s%s%s", settings.text, *text_at(first, "directory") ? "; in " : "",
                         text_at(first, "directory"))
                    .text);
    fputs("<table>\n<tr><th>variant<th>mean<th>runs<th>figure from<th>change<th>p, corrected\n",
          out);
    for (size_t i = 0; i < count_at(results, "cells"); i++) {
        const json_t *cell = item_at(results, "cells", i), *comparison;

        if (!are_of_one_group(first, cell))
            continue;
        comparison = comparison_of(results, cell);
        fputs("<tr>", out);
        put_element(out, "td", variant_words(cell).text);
        put_element(out, "td", mean_words(cell).text);
        put_element(out, "td", words_of("%zu", count_at(cell, "runs")).text);
        put_element(out, "td", phase_words(cell));
        put_element(out, "td", change_against_words(comparison).text);
        put_element(out, "td",
                    comparison ? words_of("%.2g", number_at(comparison, "p_adjusted")).text : "");
    }
    fputs("</table>\n", out);
    for (const struct chart *chart = group_charts; chart->name; chart++)
        put_chart(chart, results, first, out);
}

int report_write_html(const json_t *results, FILE *out)
{
    fprintf(out, "%s<h2>Findings</h2>\n<ul>\n", head);
    if (each_finding(results, put_item, out) == 0)
        put_item(out, "No two variants with two runs or more were there to compare.");
    fputs("</ul>\n", out);
    for (const struct chart *chart = overview_charts; chart->name; chart++)
        put_chart(chart, results, NULL, out);
    fputs("<h2>Caveats</h2>\n<ul>\n", out);
    put_item(out, "The figures hold for this machine, these parameters and these cache states.");
    each_caveat(results, put_item, out);
    fputs("</ul>\n", out);
    for (size_t i = 0; i < count_at(results, "cells"); i++)
        if (begins_group(results, i))
            put_group(results, item_at(results, "cells", i), out);
    fprintf(out, "<h2>Method</h2>\n%s", method);
    put_settings(json_object_get(results, "environment"), out);
    fputs("<p>To repeat it:</p>\n", out);
    put_element(out, "pre", text_at(results, "command"));
    fputs("</html>\n", out);
    return ferror(out) ? -EIO : 0;
}

/*
 * Files are named by number, never by a user's text. Returns how many charts, or a negative errno.
 */
static int export_charts(const struct chart *chart, const json_t *results, const json_t *group,
                         size_t number, int dir_fd)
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
            drawn = chart_render(chart, results, group, is_pdf, fd);
            close(fd);
            if (drawn <= 0)
                unlinkat(dir_fd, name.text, 0);
            if (drawn < 0)
                return drawn;
        }
    }
    return count;
}

int report_export_charts(const json_t *results, int dir_fd)
{
    int count = export_charts(overview_charts, results, NULL, 0, dir_fd);

    for (size_t i = 0, number = 1; count >= 0 && i < count_at(results, "cells"); i++) {
        const int more = begins_group(results, i)
                             ? export_charts(group_charts, results, item_at(results, "cells", i),
                                             number++, dir_fd)
                             : 0;

        count = more < 0 ? more : count + more;
    }
    return count;
}
