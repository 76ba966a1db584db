#include "base/pages.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <sys/param.h>

#define HUGE_PAGE_BYTES ((size_t)2 << 20)

void *contiguous_alloc(size_t size)
{
    const size_t whole = roundup(size, HUGE_PAGE_BYTES);
    void *memory = aligned_alloc(HUGE_PAGE_BYTES, whole);

    /* Memory that the allocator uses again would keep the small pages that it had. */
    if (memory && madvise(memory, whole, MADV_HUGEPAGE) == 0)
        madvise(memory, whole, MADV_DONTNEED);
    return memory;
}
