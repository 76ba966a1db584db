#include "prof/attribution/attribution.h"

#include <assert.h>
#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Enough that a server's busy files seldom push each other out, which takes the shared lock. */
#define ENTRY_BITS 8
#define ENTRIES    (1U << ENTRY_BITS)

static_assert(sizeof(struct usage_key) ==
                  2 * sizeof(uint64_t) + sizeof(uint32_t) + PROCESS_NAME_BYTES,
              "a key has no padding");

enum subject {
    BY_FILE,
    BY_DIRECTORY,
    BY_PROCESS,
    BY_USER,
    SUBJECTS,
};

struct window {
    struct ranking rankings[SUBJECTS];
};

struct cache_entry {
    struct usage_key
        key;            /* written only by the cache's thread, which may read it without the lock */
    struct usage usage; /* not yet in the rankings */
    struct usage_path path;
};

struct usage_cache {
    struct attribution *attribution;
    struct usage_cache *next;
    pthread_mutex_t lock; /* guards the entries; take it before the attribution's */
    struct cache_entry entries[ENTRIES];
};

struct attribution {
    _Atomic(struct usage_cache *) caches; /* changed under the lock */
    pthread_mutex_t lock;                 /* guards the rest */
    struct window *windows[MAX_WINDOWS];
    struct window since_reset;
};

struct attribution *attribution_new(void)
{
    struct attribution *attribution = calloc(1, sizeof(*attribution));

    if (attribution)
        pthread_mutex_init(&attribution->lock, NULL);
    return attribution;
}

void attribution_free(struct attribution *attribution)
{
    if (!attribution)
        return;
    for (struct usage_cache *cache = attribution->caches, *next; cache; cache = next) {
        next = cache->next;
        pthread_mutex_destroy(&cache->lock);
        free(cache);
    }
    pthread_mutex_destroy(&attribution->lock);
    free(attribution);
}

struct usage_cache *usage_cache_new(struct attribution *attribution)
{
    struct usage_cache *cache = calloc(1, sizeof(*cache));

    if (!cache)
        return NULL;
    cache->attribution = attribution;
    pthread_mutex_init(&cache->lock, NULL);
    pthread_mutex_lock(&attribution->lock);
    cache->next = attribution->caches;
    attribution->caches = cache;
    pthread_mutex_unlock(&attribution->lock);
    return cache;
}

static void add_to_window(struct window *window, const char *const names[SUBJECTS],
                          const struct usage *usage)
{
    for (enum subject subject = 0; window && subject < SUBJECTS; subject++)
        ranking_add(&window->rankings[subject], names[subject], usage);
}

/* Moves an entry's sums into the rankings. Needs its cache's lock. */
static void flush_entry(struct attribution *attribution, struct cache_entry *entry)
{
    const char *file = entry->path.text, *slash = strrchr(file, '/');
    char parent[RANKED_NAME_BYTES], user[16] = "(kernel)";
    const char *const names[SUBJECTS] = {file,
                                         entry->path.is_directory ? file
                                         : slash                  ? parent
                                                                  : ".",
                                         entry->key.process, user};

    if (entry->usage.count == 0)
        return;
    if (slash)
        *(char *)mempcpy(parent, file, (size_t)(slash - file)) = '\0';
    if (entry->key.user != NO_USER)
        snprintf(user, sizeof(user), "%u", entry->key.user);
    pthread_mutex_lock(&attribution->lock);
    add_to_window(&attribution->since_reset, names, &entry->usage);
    for (size_t i = 0; i < MAX_WINDOWS; i++)
        add_to_window(attribution->windows[i], names, &entry->usage);
    pthread_mutex_unlock(&attribution->lock);
    entry->usage = (struct usage){0};
}

static void flush_all(struct attribution *attribution)
{
    for (struct usage_cache *cache = attribution->caches; cache; cache = cache->next) {
        pthread_mutex_lock(&cache->lock);
        for (size_t i = 0; i < ENTRIES; i++)
            flush_entry(attribution, &cache->entries[i]);
        pthread_mutex_unlock(&cache->lock);
    }
}

/* Fibonacci hashing, since a file's number may be an address, whose low bits are all alike. */
static size_t entry_index(const struct usage_key *key)
{
    return (key->file + (unsigned char)key->process[0]) * UINT64_C(0x9e3779b97f4a7c15) >>
           (64 - ENTRY_BITS);
}

bool usage_cache_has(const struct usage_cache *cache, const struct usage_key *key)
{
    return key->file && memcmp(&cache->entries[entry_index(key)].key, key, sizeof(*key)) == 0;
}

void usage_cache_add(struct usage_cache *cache, const struct usage_key *key,
                     const struct usage_path *path, const struct usage *usage)
{
    struct cache_entry *entry = &cache->entries[entry_index(key)];

    pthread_mutex_lock(&cache->lock);
    if (!usage_cache_has(cache, key)) {
        flush_entry(cache->attribution, entry);
        entry->key = *key;
        entry->path = *path;
    }
    usage_add(&entry->usage, usage);
    pthread_mutex_unlock(&cache->lock);
}

void attribution_reset(struct attribution *attribution)
{
    flush_all(attribution);
    pthread_mutex_lock(&attribution->lock);
    for (enum subject subject = 0; subject < SUBJECTS; subject++)
        ranking_clear(&attribution->since_reset.rankings[subject]);
    pthread_mutex_unlock(&attribution->lock);
}

void attribution_wipe(struct attribution *attribution)
{
    for (struct usage_cache *cache = attribution->caches; cache; cache = cache->next) {
        pthread_mutex_lock(&cache->lock);
        for (size_t i = 0; i < ENTRIES; i++) {
            cache->entries[i].usage = (struct usage){0};
            explicit_bzero(&cache->entries[i].path, sizeof(cache->entries[i].path));
        }
        pthread_mutex_unlock(&cache->lock);
    }
    pthread_mutex_lock(&attribution->lock);
    explicit_bzero(&attribution->since_reset, sizeof(struct window));
    for (size_t i = 0; i < MAX_WINDOWS; i++)
        if (attribution->windows[i])
            explicit_bzero(attribution->windows[i], sizeof(struct window));
    pthread_mutex_unlock(&attribution->lock);
}

/* From a copy, so that no request waits for the JSON to be made. */
json_t *attribution_json(struct attribution *attribution, const struct window *window)
{
    static const char *const keys[SUBJECTS] = {"file", "dir", "process", "user"};
    struct ranking *copy = malloc(sizeof(*copy));
    json_t *root = copy ? json_pack("{si}", "schema", 1) : NULL;

    flush_all(attribution);
    for (enum subject subject = 0; root && subject < SUBJECTS; subject++) {
        pthread_mutex_lock(&attribution->lock);
        *copy = (window ? window : &attribution->since_reset)->rankings[subject];
        pthread_mutex_unlock(&attribution->lock);
        root = json_with(root, keys[subject], ranking_json(copy));
    }
    free(copy);
    return root;
}

/* Puts `to` where `from` is among the windows. Returns whether it was there. */
static bool replace_window(struct attribution *attribution, const struct window *from,
                           struct window *to)
{
    size_t i = 0;

    pthread_mutex_lock(&attribution->lock);
    while (i < MAX_WINDOWS && attribution->windows[i] != from)
        i++;
    if (i < MAX_WINDOWS)
        attribution->windows[i] = to;
    pthread_mutex_unlock(&attribution->lock);
    return i < MAX_WINDOWS;
}

int window_open(struct attribution *attribution, struct window **out)
{
    struct window *window = calloc(1, sizeof(*window));

    if (!window)
        return -ENOMEM;
    flush_all(attribution);
    if (!replace_window(attribution, NULL, window)) {
        free(window);
        return -EBUSY;
    }
    *out = window;
    return 0;
}

void window_close(struct attribution *attribution, struct window *window)
{
    if (window)
        replace_window(attribution, window, NULL);
    free(window);
}
