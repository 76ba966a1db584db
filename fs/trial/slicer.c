#include "fs/trial/slicer.h"

#include <math.h>

/* The pace of about this many slices sets the next quota, so that one phase cannot. */
#define REMEMBERED_SLICES 16

/* If the workload slows down for good, a slice ends at this many times its planned length. */
#define MOST_OVERRUN 8

uint64_t slicer_admit(struct slicer *slicer, uint64_t now_ns)
{
    const uint64_t lasted_ns = now_ns > slicer->began_ns ? now_ns - slicer->began_ns : 1;
    const double kept = 1 - 1.0 / REMEMBERED_SLICES;

    if (slicer->taken < slicer->quota && lasted_ns < MOST_OVERRUN * slicer->slice_ns) {
        slicer->taken++;
        return 0;
    }
    slicer->recent_requests = kept * slicer->recent_requests + (double)slicer->taken;
    slicer->recent_ns = kept * slicer->recent_ns + (double)lasted_ns;
    /* Both slices of a round have one quota, so each request rehearses with a chance of 1/2. */
    if (++slicer->slice % 2 == 0)
        slicer->quota = (uint64_t)fmax(
            1, round((double)slicer->slice_ns * slicer->recent_requests / slicer->recent_ns));
    slicer->taken = 1;
    slicer->began_ns = now_ns;
    return lasted_ns;
}
