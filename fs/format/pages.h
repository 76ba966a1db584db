/*
 * The operations of the formats that survive a power cut. After a cut, each 4 KiB page of a backing
 * file is old or new, whatever the other pages and the file's length are. These formats can read
 * any such mix, because they keep three rules:
 *
 * - A block is one page, and is always stored whole. Past the end of the content it holds zeros.
 * - The file's length gives the size: after the last page comes a tail of zeros, with one byte for
 *   each byte of content in that page. So a length never cuts a page that it makes visible.
 * - The length grows only over zeros. A crash can leave other bytes past the end, and those are
 *   cleared, durably, before the file grows again.
 */
#pragma once

#include "fs/format/blocks.h"

/* pages.c: the end of the file, and all that moves it. */

format_size pages_stored_size;

/* Never decreases with the length: a crash can leave any length between two that were set. */
format_size pages_content_size;

format_write pages_write;
format_resize pages_resize;
format_allocate pages_allocate;

/* A scan, and then a look at whether only zeros lie past the end. */
format_scan pages_check;

/* The members of a struct format that are the same for every paged layout. */
#define PAGE_OPERATIONS                                                                            \
    .stored_size = pages_stored_size, .content_size = pages_content_size, .reach = layout_reach,   \
    .read = blocks_read, .write = pages_write, .resize = pages_resize, .allocate = pages_allocate, \
    .seek = holes_seek, .check = pages_check
