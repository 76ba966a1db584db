/* Memory for transfers that go straight to a device. */
#pragma once

#include <stddef.h>

/*
 * Like aligned_alloc() for O_DIRECT, but on huge pages where the kernel has some, and so in whole
 * multiples of 2 MiB. A device gets one segment for each run of adjacent pages, and a megabyte in
 * 256 of those can take twice as long as in one. With small pages, that would be left to luck.
 */
void *contiguous_alloc(size_t size);
