#include "base/pages.h"

#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <unistd.h>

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

void warm_free_memory(size_t size)
{
    const size_t page = (size_t)sysconf(_SC_PAGESIZE);
    const size_t steps = MIN(size, (size_t)sysconf(_SC_AVPHYS_PAGES) / 2 * page) / HUGE_PAGE_BYTES;
    const size_t mapped = (steps + 1) * HUGE_PAGE_BYTES;
    char *start = mmap(NULL, mapped, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    char *at = start + -(uintptr_t)start % HUGE_PAGE_BYTES;

    if (start == MAP_FAILED)
        return;
    madvise(start, mapped, MADV_HUGEPAGE);
    for (size_t i = 0; i < steps; i++, at += HUGE_PAGE_BYTES) {
        for (size_t offset = 0; offset < HUGE_PAGE_BYTES; offset += page)
            at[offset] = 1;
        /* The pages stay ours, so the next step gets others, unless the kernel needs them. */
        madvise(at, HUGE_PAGE_BYTES, MADV_FREE);
    }
    munmap(start, mapped);
}
