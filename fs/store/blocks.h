/* Content that is stored in blocks behind a header: the other half of content.c. */
#pragma once

#include "fs/store/content.h"

ssize_t blocks_read(const struct content *content, uint8_t *into, size_t length, uint64_t offset);
int blocks_write(struct content *content, const uint8_t *from, size_t length, uint64_t offset);
int blocks_resize(struct content *content, uint64_t size);

/*
 * 1 if the first `length` stored bytes from `block` on are zero or absent, 0 if not, or an errno.
 */
int blocks_is_hole(const struct content *content, uint64_t block, size_t length);

int holes_allocate(struct content *content, int mode, uint64_t offset, uint64_t length);
int64_t holes_seek(const struct content *content, uint64_t offset, int whence);
