/* Memory whose physical pages do not leave the speed of a transfer to luck. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>

#define HUGE_PAGE_BYTES ((size_t)2 << 20)

/*
 * Like aligned_alloc() for O_DIRECT, but on huge pages where the kernel has some, and so in whole
 * multiples of 2 MiB. A device gets one segment for each run of adjacent pages, and a megabyte in
 * 256 of those can take twice as long as in one. With small pages, that would be left to luck.
 */
void *contiguous_alloc(size_t size);

/*
 * A hypervisor takes back memory that stays free for a few seconds, and its next use then costs
 * more than reading it from a fast disk. These two touch about so much free memory and free it
 * again, so that the kernel hands those pages out next. They do not run into a limit on memory.
 */

/* Lasts until the process ends, but only for pages that are handed out in under 2 MiB at a time. */
void keep_small_pages_warm(size_t size, const atomic_bool *stop);

/* Lasts until the hypervisor next looks. */
void warm_huge_pages(size_t size, const atomic_bool *stop);

/*
 * Call this before freeing many small pages. Since Linux 6.7, each CPU keeps up to gigabytes of
 * those in a list, and hands them out backwards, so that a transfer gets a segment for each page.
 * Once the lists are short, freed pages merge again, as they do when memory is full.
 */
void shorten_free_lists(void);

/* Without root, that function does nothing. */
bool can_shorten_free_lists(void);
