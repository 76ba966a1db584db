/* Reading and replacing whole pages, for pages.c. The caller has the pages to itself. */
#pragma once

#include "fs/format/layout.h"

/* A write of 4 KiB can touch this many pages, and those at its ends are read in one transfer. */
#define SMALL_WRITE_PAGES 3

/*
 * With O_DIRECT, a write of up to this many pages reads all of them if it needs any. A run of such
 * writes is then a run of reads, which a disk serves from its read-ahead, without a seek for each.
 */
#define DIRECT_READ_PAGES 33

/* The pages at the two ends of a write, and which of them it has to read. */
struct edge_needs {
    uint64_t first;
    uint64_t last;
    bool reads_first;
    bool reads_last;  /* false if the two are one */
    bool skips_first; /* it was at hand, so an earlier read has got that far */
    bool streams;     /* see DIRECT_READ_PAGES */
};

struct page_run {
    uint64_t first;
    size_t count;
};

/* Yields the reads that get those pages, and returns how many there are. */
size_t plan_edge_reads(const struct edge_needs *needs, struct page_run runs[2]);

/* Where a page begins in the backing file. */
static inline uint64_t page_offset(const struct format *format, uint64_t page)
{
    return format->layout->data_offset + page * BLOCK_BYTES;
}

/* Sets content->last_page, with whatever that page holds past the end. The file is not empty. */
int load_last_page(struct request *req, struct content *content);

/* Due before the last page changes in any other way than through seal_pages(). */
void forget_last_page(struct content *content);

/*
 * Replaces the pages that a range touches, and writes `tail` zeros after them. Their other bytes
 * stay up to content->size, and are zeros from there on. With a `length` of 0, that is all that
 * happens to the page at `offset`. After a failure, each page of the old content is old or new.
 */
int seal_pages(struct request *req, struct content *content, const uint8_t *data, size_t length,
               uint64_t offset, size_t tail);
