#include "fs/mount/vacancies.h"

#include "base/clock.h"
#include "base/hash.h"

#include <string.h>

static uint64_t hash_of(const struct node *directory, const char *name)
{
    const uint64_t place[] = {directory->dev, directory->ino};

    return hash_bytes(hash_bytes(EMPTY_HASH, (const char *)place, sizeof(place)), name,
                      strlen(name));
}

/* Needs the lock. */
static struct vacancy *find(struct vacancies *vacancies, uint64_t hash)
{
    for (size_t i = 0; i < MAX_VACANCIES; i++)
        if (vacancies->latest[i].hash == hash)
            return &vacancies->latest[i];
    return NULL;
}

void vacancies_note(struct vacancies *vacancies, const struct node *directory, const char *name,
                    bool was_encrypted)
{
    const uint64_t hash = hash_of(directory, name);
    struct vacancy *earlier;

    pthread_mutex_lock(&vacancies->lock);
    earlier = find(vacancies, hash);
    if (earlier)
        *earlier = (struct vacancy){0};
    if (was_encrypted)
        vacancies->latest[vacancies->next++ % MAX_VACANCIES] =
            (struct vacancy){hash, monotonic_ns() + VACANCY_SECONDS * NS_PER_S};
    pthread_mutex_unlock(&vacancies->lock);
}

bool vacancies_have(struct vacancies *vacancies, const struct node *directory, const char *name)
{
    const uint64_t hash = hash_of(directory, name);
    const struct vacancy *found;
    bool is_recent;

    pthread_mutex_lock(&vacancies->lock);
    found = find(vacancies, hash);
    is_recent = found && monotonic_ns() < found->until_ns;
    pthread_mutex_unlock(&vacancies->lock);
    return is_recent;
}
