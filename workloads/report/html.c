/* A document as one page that needs nothing else. */
#include "workloads/report/document.h"
#include "workloads/report/escape.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>

/* A longer cell of a grid may be broken across lines. */
#define LONGEST_UNBROKEN 24

static const char head[] =
    "<!DOCTYPE html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n"
    "<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; style-src "
    "'unsafe-inline'; img-src data:\">\n"
    "<meta name=\"viewport\" content=\"width=device-width\">\n<link rel=\"icon\" href=\"data:,\">\n"
    "<title>measfs report</title>\n<style>\n"
    "body { font: 15px/1.5 sans-serif; color: #1b1b1b; background: white; max-width: 880px; "
    "margin: 1em auto; padding: 0 1em; overflow-wrap: break-word }\n"
    "h1 { font-size: 24px; margin: 0 }\np { margin: 0.5em 0 }\n"
    ".answer { font-size: 17px }\n.warning { border: 2px solid; padding: 0.5em; font-weight: bold "
    "}\n"
    "h2 { font-size: 20px; margin-top: 1.5em; border-bottom: 1px solid #ccc }\n"
    "figure { margin: 1em 0; overflow-x: auto; break-inside: avoid }\nfigcaption { color: #555; "
    "font-size: 13px }\n"
    "svg { width: 100%; min-width: 640px; height: auto }\n"
    ".grid { overflow-x: auto; margin: 1em 0; overflow-wrap: normal }\n"
    "table { border-collapse: collapse; font-size: 14px }\n"
    "th, td { text-align: left; padding: 2px 1.2em 2px 0; border-bottom: 1px solid #e4e4e4 }\n"
    "tbody + tbody th { padding-top: 1em }\n"
    ".short { white-space: nowrap }\n.figure { text-align: right }\n"
    "pre { background: #f1f1f1; padding: 0.8em; white-space: pre-wrap }\n"
    "</style>\n";

/* The length of the figure and its interval that `word` begins with, as in "15% (13 to 17),". */
static size_t interval_length(const char *word)
{
    const char *bracket = word + strcspn(word, " ");
    size_t inside;

    if (!strchr("-0123456789", *word) || strncmp(bracket, " (", 2) != 0)
        return 0;
    inside = strspn(bracket + 2, "-0123456789. to");
    return bracket[2 + inside] == ')'
               ? (size_t)(bracket - word) + 2 + inside + strcspn(bracket + 2 + inside, " ")
               : 0;
}

/* A line is never broken within an interval. */
static void put_prose(FILE *out, const char *text)
{
    while (*text) {
        const size_t interval = interval_length(text);
        const size_t length = interval ? interval : MAX(strcspn(text, " "), 1U);
        char *piece = strndup(text, length);

        fputs(interval ? "<span class=\"short\">" : "", out);
        put_text(out, TO_HTML, piece ? piece : "");
        fputs(interval ? "</span>" : "", out);
        free(piece);
        text += length;
    }
}

/* `attributes` may be empty. */
static void put_element(FILE *out, const char *tag, const char *attributes, const char *text)
{
    fprintf(out, "<%s%s>", tag, attributes);
    put_prose(out, text);
    fprintf(out, "</%s>\n", tag);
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
        put_element(out, "figcaption", "", chart->caption);
        fputs("</figure>\n", out);
    } else if (drawn) {
        put_element(out, "p", "",
                    words_of("The %s chart is missing: gnuplot %s.", chart->name,
                             drawn == -ENOENT ? "is not installed" : "failed")
                        .text);
    }
    free(picture);
    if (fd >= 0)
        close(fd);
}

static void put_line(const struct block *grid, const struct line *line, FILE *out)
{
    fputs("<tr>", out);
    for (size_t i = 0; i < line->count; i++) {
        const struct words attributes = words_of(
            " class=\"%s%s\"%s",
            line == grid->lines || strlen(line->cells[i]) <= LONGEST_UNBROKEN ? "short" : "",
            grid->figure_columns >> i & 1 ? " figure" : "",
            i == 0 && line->indent ? words_of(" style=\"padding-left: %uem\"", line->indent).text
                                   : "");

        put_element(out, line == grid->lines ? "th" : "td", attributes.text, line->cells[i]);
    }
}

/* Grids that follow each other are the parts of one table. */
static void put_grid(const struct block *grid, bool is_first, FILE *out)
{
    fputs(is_first ? "<div class=\"grid\"><table>\n<tbody>\n" : "<tbody>\n", out);
    for (const struct line *line = grid->lines; line; line = line->next)
        put_line(grid, line, out);
    if (!grid->next || grid->next->kind != BLOCK_GRID)
        fputs("</table></div>\n", out);
}

static void put_block(const struct block *block, bool follows_grid, FILE *out)
{
    switch (block->kind) {
    case BLOCK_HEADLINE:
    case BLOCK_ANSWER:
        put_element(out, "p", " class=\"answer\"", block->text);
        break;
    case BLOCK_PARAGRAPH:
        put_element(out, "p", "", block->text);
        break;
    case BLOCK_NOTE:
        put_element(out, "p", "", words_of("Note: %s", block->text).text);
        break;
    case BLOCK_WARNING:
        put_element(out, "p", " class=\"warning\"", block->text);
        break;
    case BLOCK_CODE:
        put_element(out, "pre", "", block->text);
        break;
    case BLOCK_GRID:
        put_grid(block, !follows_grid, out);
        break;
    case BLOCK_HEADING:
        put_element(out, "h2", "", block->text);
        break;
    case BLOCK_CHART:
        put_chart(block->chart, block->subject, out);
        break;
    }
}

void print_html(const struct document *document, FILE *out)
{
    bool follows_grid = false;

    fputs(head, out);
    put_element(out, "h1", "", document->title);
    for (const struct block *block = document->first; block; block = block->next) {
        put_block(block, follows_grid, out);
        follows_grid = block->kind == BLOCK_GRID;
    }
    fputs("</html>\n", out);
}
