#include "workloads/report/document.h"

static struct block *add_block(struct document *document, enum block_kind kind)
{
    struct block *block = pool_alloc(document->pool, sizeof(*block));

    if (!block)
        return NULL;
    *block = (struct block){.kind = kind, .is_detail = document->is_in_details, .text = ""};
    *(document->last ? &document->last->next : &document->first) = block;
    return document->last = block;
}

void document_add(struct document *document, enum block_kind kind, const char *text)
{
    struct block *block = *text ? add_block(document, kind) : NULL;

    if (block)
        block->text = pool_text(document->pool, "%s", text);
}

void document_add_chart(struct document *document, const struct chart *chart,
                        struct subject subject)
{
    struct block *block = add_block(document, BLOCK_CHART);

    if (!block)
        return;
    block->is_detail = true;
    block->chart = chart;
    block->subject = subject;
}

void document_add_grid(struct document *document, unsigned figure_columns)
{
    struct block *block = add_block(document, BLOCK_GRID);

    if (block)
        block->figure_columns = figure_columns;
}

void document_add_line(struct document *document, unsigned indent)
{
    struct line *line = pool_alloc(document->pool, sizeof(*line));
    struct block *grid = document->last;

    if (document->pool->has_failed)
        return;
    line->indent = indent;
    *(grid->last_line ? &grid->last_line->next : &grid->lines) = line;
    grid->last_line = line;
}

void document_add_cell(struct document *document, const char *text)
{
    const char *copy = pool_text(document->pool, "%s", text);
    struct line *line = document->pool->has_failed ? NULL : document->last->last_line;

    if (line && line->count < GRID_COLUMNS)
        line->cells[line->count++] = copy;
}

void document_add_row(struct document *document, const char *const *cells)
{
    document_add_line(document, 0);
    for (; *cells; cells++)
        document_add_cell(document, *cells);
}
