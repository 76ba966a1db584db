/* A document in Markdown, as for a pull request. */
#include "workloads/report/document.h"
#include "workloads/report/escape.h"

static void put_grid(const struct block *grid, FILE *out)
{
    for (const struct line *line = grid->lines; line; line = line->next) {
        fputc('|', out);
        for (size_t i = 0; i < line->count; i++) {
            fputc(' ', out);
            for (unsigned step = 1; i == 0 && step < line->indent; step++)
                fputs("&emsp;", out);
            put_text(out, TO_MARKDOWN, line->cells[i]);
            fputs(" |", out);
        }
        fputc('\n', out);
        for (size_t i = 0; line == grid->lines && i < line->count; i++)
            fprintf(out, "|---%s%s", grid->figure_columns >> i & 1 ? ":" : "",
                    i + 1 == line->count ? "|\n" : "");
    }
}

/* A paragraph can begin with a user's word, which must not begin a list or a quotation. */
static void put_sentences(const char *before, const char *text, const char *after, FILE *out)
{
    fputs(before, out);
    if (!*before &&
        (*text == '-' || *text == '+' || *text == ' ' || (*text >= '0' && *text <= '9')))
        fprintf(out, "&#%d;", *text++);
    put_text(out, TO_MARKDOWN, text);
    fprintf(out, "%s\n", after);
}

void print_markdown(const struct document *document, FILE *out)
{
    const char *gap = "";

    for (const struct block *block = document->first; block; block = block->next) {
        if (block->is_detail)
            continue;
        fputs(gap, out);
        gap = "\n";
        if (block->kind == BLOCK_GRID)
            put_grid(block, out);
        else if (block->kind == BLOCK_CODE)
            fprintf(out, "```\n%s```\n", block->text);
        else if (block->kind == BLOCK_HEADLINE)
            put_sentences("**", block->text, "**", out);
        else
            put_sentences(block->kind == BLOCK_NOTE ? "Note: " : "", block->text, "", out);
    }
}
