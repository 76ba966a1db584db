#include "prof/attribution/attribution.h"

#include <assert.h>
#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Enough that a server's busy files seldom push each other out, which takes the shared lock. */
#define TAB_BITS 8
#define TABS     (1U << TAB_BITS)

static_assert(sizeof(struct tab_key) ==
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

struct tab {
    struct tab_key key; /* written only by the desk's thread, which may read it without the lock */
    struct usage usage; /* not yet in the rankings */
    struct tab_path path;
};

struct desk {
    struct attribution *attribution;
    struct desk *next;
    pthread_mutex_t lock; /* guards the tabs; take it before the attribution's */
    struct tab tabs[TABS];
};

struct attribution {
    _Atomic(struct desk *) desks; /* changed under the lock */
    pthread_mutex_t lock;         /* guards the rest */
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
    for (struct desk *desk = attribution->desks, *next; desk; desk = next) {
        next = desk->next;
        pthread_mutex_destroy(&desk->lock);
        free(desk);
    }
    pthread_mutex_destroy(&attribution->lock);
    free(attribution);
}

struct desk *desk_new(struct attribution *attribution)
{
    struct desk *desk = calloc(1, sizeof(*desk));

    if (!desk)
        return NULL;
    desk->attribution = attribution;
    pthread_mutex_init(&desk->lock, NULL);
    pthread_mutex_lock(&attribution->lock);
    desk->next = attribution->desks;
    attribution->desks = desk;
    pthread_mutex_unlock(&attribution->lock);
    return desk;
}

static void add_to_window(struct window *window, const char *const names[SUBJECTS],
                          const struct usage *usage)
{
    for (enum subject subject = 0; window && subject < SUBJECTS; subject++)
        ranking_add(&window->rankings[subject], names[subject], usage);
}

/* Moves a tab's sums into the rankings. Needs its desk's lock. */
static void settle(struct attribution *attribution, struct tab *tab)
{
    const char *file = tab->path.text, *slash = strrchr(file, '/');
    char parent[RANKED_NAME_BYTES], user[16] = "(kernel)";
    const char *const names[SUBJECTS] = {file,
                                         tab->path.is_directory ? file
                                         : slash                ? parent
                                                                : ".",
                                         tab->key.process, user};

    if (tab->usage.count == 0)
        return;
    if (slash)
        *(char *)mempcpy(parent, file, (size_t)(slash - file)) = '\0';
    if (tab->key.user != NO_USER)
        snprintf(user, sizeof(user), "%u", tab->key.user);
    pthread_mutex_lock(&attribution->lock);
    add_to_window(&attribution->since_reset, names, &tab->usage);
    for (size_t i = 0; i < MAX_WINDOWS; i++)
        add_to_window(attribution->windows[i], names, &tab->usage);
    pthread_mutex_unlock(&attribution->lock);
    tab->usage = (struct usage){0};
}

static void settle_all(struct attribution *attribution)
{
    for (struct desk *desk = attribution->desks; desk; desk = desk->next) {
        pthread_mutex_lock(&desk->lock);
        for (size_t i = 0; i < TABS; i++)
            settle(attribution, &desk->tabs[i]);
        pthread_mutex_unlock(&desk->lock);
    }
}

/* Fibonacci hashing, since a file's number may be an address, whose low bits are all alike. */
static size_t tab_index(const struct tab_key *key)
{
    return (key->file + (unsigned char)key->process[0]) * UINT64_C(0x9e3779b97f4a7c15) >>
           (64 - TAB_BITS);
}

bool desk_has_tab(const struct desk *desk, const struct tab_key *key)
{
    return key->file && memcmp(&desk->tabs[tab_index(key)].key, key, sizeof(*key)) == 0;
}

void desk_add(struct desk *desk, const struct tab_key *key, const struct tab_path *path,
              const struct usage *usage)
{
    struct tab *tab = &desk->tabs[tab_index(key)];

    pthread_mutex_lock(&desk->lock);
    if (!desk_has_tab(desk, key)) {
        settle(desk->attribution, tab);
        tab->key = *key;
        tab->path = *path;
    }
    usage_add(&tab->usage, usage);
    pthread_mutex_unlock(&desk->lock);
}

void attribution_reset(struct attribution *attribution)
{
    settle_all(attribution);
    pthread_mutex_lock(&attribution->lock);
    for (enum subject subject = 0; subject < SUBJECTS; subject++)
        ranking_clear(&attribution->since_reset.rankings[subject]);
    pthread_mutex_unlock(&attribution->lock);
}

/* From a copy, so that no request waits for the JSON to be made. */
json_t *attribution_json(struct attribution *attribution, const struct window *window)
{
    static const char *const keys[SUBJECTS] = {"file", "dir", "process", "user"};
    struct ranking *copy = malloc(sizeof(*copy));
    json_t *root = copy ? json_pack("{si}", "schema", 1) : NULL;

    settle_all(attribution);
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
    settle_all(attribution);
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
