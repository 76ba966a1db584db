#include "fs/inode/numbers.h"

#include <errno.h>
#include <stdlib.h>

#define LOW_BITS 48
#define LOW_MASK ((UINT64_C(1) << LOW_BITS) - 1)

/* Prefix 0 is the source's own filesystem, and the last is left to the control directory. */
#define MAX_RANGES 65534

struct number_range {
    dev_t dev;
    uint64_t high_bits;
};

void inode_numbers_init(struct inode_numbers *numbers, dev_t root_dev)
{
    *numbers = (struct inode_numbers){.root_dev = root_dev};
    pthread_mutex_init(&numbers->lock, NULL);
}

void inode_numbers_destroy(struct inode_numbers *numbers)
{
    free(numbers->ranges);
    pthread_mutex_destroy(&numbers->lock);
}

static int prefix_of(struct inode_numbers *numbers, struct number_range range)
{
    struct number_range *ranges = numbers->ranges;

    for (size_t i = 0; i < numbers->range_count; i++)
        if (ranges[i].dev == range.dev && ranges[i].high_bits == range.high_bits)
            return (int)i + 1;
    if (numbers->range_count == MAX_RANGES)
        return -EOVERFLOW;
    ranges = reallocarray(ranges, numbers->range_count + 1, sizeof(*ranges));
    if (!ranges)
        return -ENOMEM;
    numbers->ranges = ranges;
    ranges[numbers->range_count++] = range;
    return (int)numbers->range_count;
}

int inode_number_map(struct inode_numbers *numbers, dev_t dev, ino_t *ino)
{
    int prefix;

    if (dev == numbers->root_dev && *ino <= LOW_MASK)
        return 0;
    pthread_mutex_lock(&numbers->lock);
    prefix = prefix_of(numbers, (struct number_range){dev, *ino >> LOW_BITS});
    pthread_mutex_unlock(&numbers->lock);
    if (prefix < 0)
        return prefix;
    *ino = (uint64_t)prefix << LOW_BITS | (*ino & LOW_MASK);
    return 0;
}
