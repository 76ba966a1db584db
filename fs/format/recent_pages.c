#include "fs/format/recent_pages.h"

#include "crypto/block.h"
#include "crypto/secret.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

/* Enough for the pages of a small transaction, at 32 KiB for each file that is being rewritten. */
#define SLOTS 8

/* A page has one place, by its number, so neighbours never push each other out. */
struct page_slots {
    pthread_mutex_t lock;
    bool is_used[SLOTS];
    uint64_t pages[SLOTS];
    uint8_t contents[SLOTS][BLOCK_BYTES];
};

static void slots_free(struct page_slots *slots)
{
    if (slots)
        pthread_mutex_destroy(&slots->lock);
    free_wiped(slots, sizeof(*slots));
}

bool recent_pages_take(const struct recent_pages *recent, uint64_t page, uint8_t *into)
{
    struct page_slots *slots = recent->slots;
    bool is_here;

    if (!slots)
        return false;
    pthread_mutex_lock(&slots->lock);
    is_here = slots->is_used[page % SLOTS] && slots->pages[page % SLOTS] == page;
    if (is_here)
        memcpy(into, slots->contents[page % SLOTS], BLOCK_BYTES);
    pthread_mutex_unlock(&slots->lock);
    return is_here;
}

void recent_pages_keep_read(const struct recent_pages *recent, uint64_t page,
                            const uint8_t *content)
{
    struct page_slots *slots = recent->slots;

    if (!slots)
        return;
    pthread_mutex_lock(&slots->lock);
    slots->is_used[page % SLOTS] = true;
    slots->pages[page % SLOTS] = page;
    memcpy(slots->contents[page % SLOTS], content, BLOCK_BYTES);
    pthread_mutex_unlock(&slots->lock);
}

void recent_pages_keep_written(struct recent_pages *recent, uint64_t page, const uint8_t *content)
{
    struct page_slots *made = recent->slots ? NULL : calloc(1, sizeof(*made)), *none = NULL;

    if (made) {
        pthread_mutex_init(&made->lock, NULL);
        if (!atomic_compare_exchange_strong(&recent->slots, &none, made))
            slots_free(made);
    }
    recent_pages_keep_read(recent, page, content);
}

void recent_pages_forget(const struct recent_pages *recent, uint64_t first, uint64_t last)
{
    struct page_slots *slots = recent->slots;

    if (!slots)
        return;
    pthread_mutex_lock(&slots->lock);
    for (size_t i = 0; i < SLOTS; i++)
        slots->is_used[i] &= slots->pages[i] < first || slots->pages[i] > last;
    pthread_mutex_unlock(&slots->lock);
}

void recent_pages_release(struct recent_pages *recent)
{
    slots_free(atomic_exchange(&recent->slots, NULL));
}
