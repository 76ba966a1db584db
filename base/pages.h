/* Memory whose physical pages do not leave the speed of a transfer to luck. */
#pragma once

#include <stddef.h>

/*
 * Like aligned_alloc() for O_DIRECT, but on huge pages where the kernel has some, and so in whole
 * multiples of 2 MiB. A device gets one segment for each run of adjacent pages, and a megabyte in
 * 256 of those can take twice as long as in one. With small pages, that would be left to luck.
 */
void *contiguous_alloc(size_t size);

/*
 * Touches about so much free memory and frees it again, so that the kernel hands those pages out
 * next. A hypervisor takes back memory that stays free for a few seconds, and its first use then
 * costs more than reading it from a fast disk. The pages never count against a limit on memory.
 */
void warm_free_memory(size_t size);
