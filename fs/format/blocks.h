/*
 * The operations that the encrypted formats share, whose content lies in blocks behind a header.
 * Such a format brings a struct layout. One that can be changed takes the rest from pages.h.
 */
#pragma once

#include "fs/format/layout.h"

format_read blocks_read;
format_allocate holes_allocate;
format_seek holes_seek;

/* The members of a struct format that are the same for both formats of version 1. */
#define READ_ONLY_OPERATIONS                                                                       \
    .stored_size = layout_stored_size, .content_size = layout_content_size, .reach = layout_reach, \
    .read = blocks_read, .seek = holes_seek, .check = content_scan, .resize = layout_empty
