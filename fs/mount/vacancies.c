#include "fs/mount/vacancies.h"

#include "base/clock.h"
#include "base/hash.h"

#include <errno.h>
#include <search.h>
#include <stdlib.h>
#include <string.h>

/* A program that saves a file fills the name again at once. The manual states this time. */
#define VACANCY_NS (10 * NS_PER_S)

struct vacancy {
    uint64_t directory;
    uint64_t name;
    uint64_t until_ns;
    TAILQ_ENTRY(vacancy) link;
};

static struct vacancy vacancy_of(uint64_t directory, const char *name)
{
    return (struct vacancy){.directory = directory,
                            .name = hash_bytes(EMPTY_HASH, name, strlen(name))};
}

static int compare(const void *left, const void *right)
{
    const struct vacancy *a = left, *b = right;

    if (a->name != b->name)
        return a->name < b->name ? -1 : 1;
    return (a->directory > b->directory) - (a->directory < b->directory);
}

/* This and the next two need the lock. */
static void drop(struct vacancies *vacancies, struct vacancy *vacancy)
{
    tdelete(vacancy, &vacancies->by_name, compare);
    TAILQ_REMOVE(&vacancies->oldest_first, vacancy, link);
    free(vacancy);
}

/* Drops those whose time is up first. */
static struct vacancy *find(struct vacancies *vacancies, const struct vacancy *wanted)
{
    const uint64_t now_ns = monotonic_ns();
    struct vacancy *oldest = TAILQ_FIRST(&vacancies->oldest_first), **found;

    for (struct vacancy *next; oldest && oldest->until_ns <= now_ns; oldest = next) {
        next = TAILQ_NEXT(oldest, link);
        drop(vacancies, oldest);
    }
    found = tfind(wanted, &vacancies->by_name, compare);
    return found ? *found : NULL;
}

static int add(struct vacancies *vacancies, const struct vacancy *wanted)
{
    struct vacancy *added = malloc(sizeof(*added));

    if (!added)
        return -ENOMEM;
    *added = *wanted;
    added->until_ns = monotonic_ns() + VACANCY_NS;
    if (!tsearch(added, &vacancies->by_name, compare)) {
        free(added);
        return -ENOMEM;
    }
    TAILQ_INSERT_TAIL(&vacancies->oldest_first, added, link);
    return 0;
}

void vacancies_init(struct vacancies *vacancies)
{
    pthread_mutex_init(&vacancies->lock, NULL);
    vacancies->by_name = NULL;
    TAILQ_INIT(&vacancies->oldest_first);
}

void vacancies_destroy(struct vacancies *vacancies)
{
    tdestroy(vacancies->by_name, free);
    pthread_mutex_destroy(&vacancies->lock);
}

int vacancies_note(struct vacancies *vacancies, uint64_t directory, const char *name,
                   bool was_encrypted)
{
    const struct vacancy wanted = vacancy_of(directory, name);
    struct vacancy *earlier;
    int err;

    pthread_mutex_lock(&vacancies->lock);
    earlier = find(vacancies, &wanted);
    if (earlier)
        drop(vacancies, earlier);
    err = was_encrypted ? add(vacancies, &wanted) : 0;
    pthread_mutex_unlock(&vacancies->lock);
    return err;
}

bool vacancies_have(struct vacancies *vacancies, uint64_t directory, const char *name)
{
    const struct vacancy wanted = vacancy_of(directory, name);
    bool is_vacant;

    pthread_mutex_lock(&vacancies->lock);
    is_vacant = find(vacancies, &wanted) != NULL;
    pthread_mutex_unlock(&vacancies->lock);
    return is_vacant;
}

void vacancies_forget(struct vacancies *vacancies, uint64_t directory)
{
    pthread_mutex_lock(&vacancies->lock);
    for (struct vacancy *vacancy = TAILQ_FIRST(&vacancies->oldest_first), *next; vacancy;
         vacancy = next) {
        next = TAILQ_NEXT(vacancy, link);
        if (vacancy->directory == directory)
            drop(vacancies, vacancy);
    }
    pthread_mutex_unlock(&vacancies->lock);
}
