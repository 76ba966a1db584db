#include "base/pages.h"

#include <fcntl.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/uio.h>
#include <unistd.h>

/* The default of fs.pipe-max-size. A smaller pipe will do too. */
#define USUAL_MOST_PIPE_BYTES (1 << 20)

/* So many of those pin 8 GiB. Smaller pipes pin less, and leave the process its descriptors. */
#define MOST_PIPES 16

/*
 * A read of this file does at once what the kernel otherwise does every second. It changes no
 * setting, and takes an eighth off the length that each CPU's list of free pages may have. A list
 * that the load has not emptied loses only 8 MiB each time, and so may take several turns.
 */
#define REFRESH_FILE         "/proc/sys/vm/stat_refresh"
#define SHORTENING_REFRESHES 32

void *contiguous_alloc(size_t size)
{
    const size_t whole = roundup(size, HUGE_PAGE_BYTES);
    void *memory = aligned_alloc(HUGE_PAGE_BYTES, whole);

    /* Memory that the allocator uses again would keep the small pages that it had. */
    if (memory && madvise(memory, whole, MADV_HUGEPAGE) == 0)
        madvise(memory, whole, MADV_DONTNEED);
    return memory;
}

/*
 * Holds the first page of each block where it is, until the process ends. The kernel moves mapped
 * pages together when it compacts memory, even locked ones, but leaves alone what is in a pipe.
 */
static void pin_first_pages(char *first, size_t blocks, size_t page)
{
    for (size_t pinned = 0, pipes = 0; pinned < blocks && pipes < MOST_PIPES; pipes++) {
        const size_t before = pinned;
        int ends[2];

        if (pipe2(ends, O_CLOEXEC | O_NONBLOCK) != 0)
            return;
        fcntl(ends[1], F_SETPIPE_SZ, USUAL_MOST_PIPE_BYTES);
        while (pinned < blocks &&
               vmsplice(ends[1], &(struct iovec){first + pinned * HUGE_PAGE_BYTES, page}, 1,
                        SPLICE_F_NONBLOCK) > 0)
            pinned++;
        close(ends[1]);
        if (pinned == before) {
            close(ends[0]);
            return;
        }
    }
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
    size_t touched = 0;

    if (start == MAP_FAILED)
        return;
    madvise(start, mapped, MADV_HUGEPAGE);
    for (; touched < blocks && !*stop; touched++) {
        char *const block = first + touched * HUGE_PAGE_BYTES;

        for (size_t offset = 0; offset < HUGE_PAGE_BYTES; offset += page)
            block[offset] = 1;
        /* Else the kernel would make a huge page of the kept one again. */
        madvise(block, HUGE_PAGE_BYTES, MADV_NOHUGEPAGE);
        /* The pages stay ours, so the next block gets others, unless the kernel needs them. */
        if (madvise(block + kept, HUGE_PAGE_BYTES - kept, MADV_FREE) != 0)
            break;
    }
    if (keeps_blocks)
        pin_first_pages(first, touched, page);
    munmap(start, mapped);
}

void keep_small_pages_warm(size_t size, const atomic_bool *stop)
{
    /* The page cache asks for up to 1 MiB in one piece, and a kept block has only one of those. */
    warm(2 * size, true, stop);
}

void warm_huge_pages(size_t size, const atomic_bool *stop)
{
    warm(size, false, stop);
}

void shorten_free_lists(void)
{
    const int fd = open(REFRESH_FILE, O_RDONLY | O_CLOEXEC);
    char nothing;

    if (fd < 0)
        return;
    for (int i = 0; i < SHORTENING_REFRESHES; i++)
        if (pread(fd, &nothing, 1, 0) < 0)
            break;
    close(fd);
}

bool can_shorten_free_lists(void)
{
    return access(REFRESH_FILE, R_OK) == 0;
}
