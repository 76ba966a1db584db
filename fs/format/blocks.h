/*
 * The operations of the formats that store content in blocks behind a header. Such a format brings
 * a struct layout, and these do the rest. A paged layout takes some of them from pages.h instead.
 */
#pragma once

#include "fs/format/layout.h"

format_reach blocks_reach;
format_read blocks_read;
format_write blocks_write;
format_resize blocks_resize;
format_allocate holes_allocate;
format_seek holes_seek;

/* The members of a struct format that are the same for every layout that is not paged. */
#define BLOCK_OPERATIONS                                                                           \
    .stored_size = layout_stored_size, .content_size = layout_content_size, .read = blocks_read,   \
    .write = blocks_write, .resize = blocks_resize, .allocate = holes_allocate, .seek = holes_seek

/* 1 if the first `length` stored bytes from `block` on are zero or absent, else 0 or an errno. */
int blocks_is_hole(struct request *req, const struct content *content, uint64_t block,
                   size_t length);
