/*
 * Puts the document together: the answer, the figures, and then only the notes that could change a
 * decision. A page goes on with details, and has the definitions at its foot.
 */
#include "workloads/report/report.h"

#include "workloads/report/answer.h"
#include "workloads/report/charts.h"
#include "workloads/report/choice.h"
#include "workloads/report/collection_report.h"
#include "workloads/report/deployment.h"
#include "workloads/report/details.h"
#include "workloads/report/figures.h"
#include "workloads/report/notes.h"
#include "workloads/report/scope.h"
#include "workloads/results/saving.h"

/* A page has all of this on its first screen. */
static void add_summary(struct document *document, const struct analysis *analysis)
{
    const struct chart *chart = lead_chart_of(analysis);
    const struct answer answer = answer_of(analysis, document->pool);

    document->title = title_of(analysis);
    document_add(document, BLOCK_HEADLINE, gate_words(analysis).text);
    for (size_t i = 0; i < ANSWER_PARAGRAPHS; i++)
        document_add(document, BLOCK_ANSWER, answer.paragraphs[i]);
    add_not_measured(document, analysis);
    document->is_in_details = true;
    add_origin(document, analysis);
    document_add_chart(
        document, chart,
        (struct subject){analysis, .table = chart == &rate_chart
                                                ? first_table_on(analysis, analysis->plan->home)
                                                : NULL});
    document->is_in_details = false;
}

static void compose(struct document *document, const struct analysis *analysis)
{
    add_summary(document, analysis);
    document->is_in_details = true;
    add_deployment(document, analysis);
    document_add(document, BLOCK_HEADING, "The figures");
    document->is_in_details = false;
    add_figures(document, analysis);
    add_tuning(document, analysis);
    add_weaknesses(document, analysis);
    add_notes(document, analysis);
    document->is_in_details = true;
    for (const struct chart *const *chart = overview_charts; *chart; chart++)
        if (*chart != lead_chart_of(analysis))
            document_add_chart(document, *chart, (struct subject){.analysis = analysis});
    add_details(document, analysis);
}

/* Releases the document's pool. */
static int print_and_release(document_printer *print, const struct document *document, FILE *out)
{
    const bool is_whole = !document->pool->has_failed;

    if (is_whole)
        print(document, out);
    pool_release(document->pool);
    return !is_whole ? -ENOMEM : ferror(out) ? -EIO : 0;
}

static int write_as(document_printer *print, const struct analysis *analysis, FILE *out)
{
    struct document document = {.pool = &(struct pool){0}};

    compose(&document, analysis);
    return print_and_release(print, &document, out);
}

int report_write_text(const struct analysis *analysis, FILE *out)
{
    return write_as(print_text, analysis, out);
}

int report_write_markdown(const struct analysis *analysis, FILE *out)
{
    return write_as(print_markdown, analysis, out);
}

int report_write_html(const struct analysis *analysis, FILE *out)
{
    return write_as(print_html, analysis, out);
}

int report_write_collection(document_printer *print, const struct collection *collection, FILE *out)
{
    struct document document = {.pool = &(struct pool){0}};

    compose_collection(&document, collection);
    return print_and_release(print, &document, out);
}

/* Files are named by number, never by a user's text. Returns 1, 0 if it is empty, or a failure. */
static int export_chart(const struct chart *chart, struct subject subject, int dir_fd)
{
    const size_t number =
        subject.table ? (size_t)(subject.table - subject.analysis->tables) + 1 : 0;
    int drawn = 1;

    for (int is_pdf = 0; drawn > 0 && is_pdf <= 1; is_pdf++) {
        const struct words name =
            words_of("%zu-%s.%s", number, chart->name, is_pdf ? "pdf" : "svg");
        const int fd = saving_create(dir_fd, name.text);

        drawn = fd < 0 ? fd : close_after(fd, chart_render(chart, subject, is_pdf, fd));
        if (drawn <= 0)
            unlinkat(dir_fd, name.text, 0);
    }
    return drawn;
}

int report_export_charts(const struct analysis *analysis, int dir_fd)
{
    int count = 0, drawn = 0;

    for (const struct chart *const *chart = overview_charts; drawn >= 0 && *chart; chart++)
        count += drawn = export_chart(*chart, (struct subject){.analysis = analysis}, dir_fd);
    for (size_t i = 0; drawn >= 0 && i < analysis->table_count; i++) {
        const struct subject subject = {analysis, .table = &analysis->tables[i]};

        count += drawn = export_chart(&rate_chart, subject, dir_fd);
        for (const struct chart *chart = group_charts; drawn >= 0 && chart->name; chart++)
            count += drawn = export_chart(chart, subject, dir_fd);
    }
    return drawn < 0 ? drawn : count;
}

int report_export_collection(const struct collection *collection, int dir_fd)
{
    return export_chart(&collection_chart, (struct subject){.collection = collection}, dir_fd);
}
