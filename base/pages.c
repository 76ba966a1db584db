#include "base/pages.h"

#include <stdbool.h>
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

/* A hypervisor takes back only whole free blocks of a huge page's size, so one page keeps each. */
static void warm(size_t size, bool keeps_blocks, const atomic_bool *stop)
{
    const size_t page = (size_t)sysconf(_SC_PAGESIZE), kept = keeps_blocks ? page : 0;
    const size_t blocks = MIN(size, (size_t)sysconf(_SC_AVPHYS_PAGES) / 2 * page) / HUGE_PAGE_BYTES;
    const size_t mapped = (blocks + 1) * HUGE_PAGE_BYTES;
    char *const start = mmap(NULL, mapped, PROT_READ | PROT_WRITE,
                             MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    char *const first = start + -(uintptr_t)start % HUGE_PAGE_BYTES;

    if (start == MAP_FAILED)
        return;
    /* Copying its page tables would slow the start of every command. */
    madvise(start, mapped, MADV_DONTFORK);
    madvise(start, mapped, MADV_HUGEPAGE);
    for (size_t i = 0; i < blocks && !*stop; i++) {
        char *const block = first + i * HUGE_PAGE_BYTES;

        for (size_t offset = 0; offset < HUGE_PAGE_BYTES; offset += page)
            block[offset] = 1;
        /* Else the kernel would make a huge page of the kept one again. */
        madvise(block, HUGE_PAGE_BYTES, MADV_NOHUGEPAGE);
        /* The pages stay ours, so the next block gets others, unless the kernel needs them. */
        if (madvise(block + kept, HUGE_PAGE_BYTES - kept, MADV_FREE) != 0)
            break;
    }
    if (!keeps_blocks) {
        munmap(start, mapped);
        return;
    }
    for (size_t i = 0; i < blocks; i++)
        madvise(first + i * HUGE_PAGE_BYTES + kept, HUGE_PAGE_BYTES - kept, MADV_DONTNEED);
}

void keep_small_pages_warm(size_t size, const atomic_bool *stop)
{
    warm(size, true, stop);
}

void warm_huge_pages(size_t size, const atomic_bool *stop)
{
    warm(size, false, stop);
}
