/* A document for a terminal of 80 columns. A grid that needs more gets them. */
#include "base/text.h"
#include "prof/report/report.h"
#include "workloads/report/document.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#define COLUMNS 80
#define INDENT  2
#define GAP     2

/* A longer first cell gets a line of its own. */
#define WIDEST_NAME 26

/* Ends the line. */
static void put_printable(FILE *out, const char *text)
{
    char *printable = text_printable(text);

    fprintf(out, "%s\n", printable ? printable : "(out of memory)");
    free(printable);
}

static void put_paragraph(FILE *out, const char *label, const char *text)
{
    char *printable = text_printable(text);

    print_wrapped_within(out, COLUMNS, label, (int)strlen(label),
                         printable ? printable : "(out of memory)");
    free(printable);
}

static size_t characters_in(const char *text)
{
    size_t count = 0;

    for (; *text; text += text_character(text).size)
        count++;
    return count;
}

static size_t width_of(const struct line *line, size_t column)
{
    return characters_in(line->cells[column]) + (column == 0 ? INDENT * line->indent : 0);
}

static void widen(size_t widths[GRID_COLUMNS], const struct block *grid)
{
    for (const struct line *line = grid->lines; line; line = line->next)
        for (size_t i = 0; i < line->count; i++)
            if (i > 0 || width_of(line, i) <= WIDEST_NAME)
                widths[i] = MAX(widths[i], width_of(line, i));
}

static void put_grid_line(const struct block *grid, const struct line *line,
                          const size_t widths[GRID_COLUMNS], FILE *out)
{
    struct words text = {""};
    size_t blanks = INDENT * line->indent; /* that are owed before the next text */

    for (size_t i = 0; i < line->count; i++) {
        const size_t spare = widths[i] - MIN(width_of(line, i), widths[i]);
        const bool is_flush_right = grid->figure_columns >> i & 1;

        blanks += is_flush_right ? spare : 0;
        if (*line->cells[i]) {
            text = words_of("%s%*s%s", text.text, (int)blanks, "", line->cells[i]);
            blanks = 0;
        }
        if (width_of(line, i) > widths[i]) {
            put_printable(out, text.text);
            text.text[0] = '\0';
            blanks = widths[i];
        }
        blanks += GAP + (is_flush_right ? 0 : spare);
    }
    put_printable(out, text.text);
}

static const struct block *shown_from(const struct block *block)
{
    while (block && block->is_detail)
        block = block->next;
    return block;
}

/* Prints the grids that follow each other from `first` on, and returns the last of them. */
static const struct block *put_grids(const struct block *first, FILE *out)
{
    size_t widths[GRID_COLUMNS] = {0};
    const struct block *last = first;

    for (const struct block *grid = first; grid && grid->kind == BLOCK_GRID;
         grid = shown_from(grid->next))
        widen(widths, last = grid);
    for (const struct block *grid = first; grid != shown_from(last->next);
         grid = shown_from(grid->next))
        for (const struct line *line = grid->lines; line; line = line->next)
            put_grid_line(grid, line, widths, out);
    return last;
}

static void put_code(const char *code, FILE *out)
{
    struct text rest = {code, strlen(code)}, line;

    while (text_next_line(&rest, &line))
        put_printable(out, words_of("%.*s", (int)line.size, line.bytes).text);
}

static bool stands_apart(const struct block *block)
{
    return block->kind == BLOCK_GRID || block->kind == BLOCK_CODE;
}

void print_text(const struct document *document, FILE *out)
{
    const struct block *last = NULL;

    for (const struct block *block = shown_from(document->first); block;
         block = shown_from(last->next)) {
        if (last && block->kind != BLOCK_NOTE && (stands_apart(last) || stands_apart(block)))
            fputc('\n', out);
        if (block->kind == BLOCK_CODE)
            put_code(block->text, out);
        else if (block->kind != BLOCK_GRID)
            put_paragraph(out, block->kind == BLOCK_NOTE ? "Note: " : "", block->text);
        last = block->kind == BLOCK_GRID ? put_grids(block, out) : block;
    }
}
