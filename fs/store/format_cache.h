/*
 * Remembers the formats of closed files, so that a listing can give their sizes without reading
 * their headers. One file in the user's cache directory serves all sources and outlives a mount.
 *
 * A record is a 64-bit fingerprint of a file's source, inode, birth time, change time, length and
 * format. No program can set the change time, so a record that is out of date, damaged or about
 * another file matches nothing. Failures are ignored: the header is then read as usual.
 */
#pragma once

#include "fs/format/content.h"

/* All zero is a cache that keeps nothing. */
struct format_cache {
    bool is_open;
    int fd;
};

/* Call before mounting, since the cache directory may lie under the mountpoint. */
void format_cache_open(struct request *req, struct format_cache *cache);
void format_cache_close(struct format_cache *cache);

/* `attr` is as the source has it. Returns NULL if nothing is known. */
const struct format *format_cache_find(const struct format_cache *cache, const struct id *source,
                                       const struct backing_stat *attr);

/* For a header that was read after `attr` was, if every change since then has moved its ctime. */
void format_cache_keep(const struct format_cache *cache, const struct id *source,
                       const struct backing_stat *attr, const struct format *format);
