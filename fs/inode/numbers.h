/*
 * Inode numbers as users see them. A mount is one device, but its source may span several, so the
 * top 16 bits say which. Numbers on the source's own filesystem normally come through unchanged.
 */
#pragma once

#include <pthread.h>
#include <stdint.h>
#include <sys/types.h>

struct number_range;

struct inode_numbers {
    dev_t root_dev;
    pthread_mutex_t lock; /* guards the rest */
    struct number_range *ranges;
    size_t range_count;
};

void inode_numbers_init(struct inode_numbers *numbers, dev_t root_dev);
void inode_numbers_destroy(struct inode_numbers *numbers);

/* Replaces `*ino`. Returns 0, -ENOMEM, or -EOVERFLOW past 65,534 other filesystems. */
int inode_number_map(struct inode_numbers *numbers, dev_t dev, ino_t *ino);
