#include "fs/mount/vacancies.h"

#include "base/clock.h"
#include "base/hash.h"

#include <string.h>

static uint64_t hash_of(const char *name)
{
    return hash_bytes(EMPTY_HASH, name, strlen(name));
}

/* Needs the lock. */
static struct vacancy *find(struct vacancies *vacancies, uint64_t directory, uint64_t name)
{
    for (size_t i = 0; i < MAX_VACANCIES; i++)
        if (vacancies->latest[i].name == name && vacancies->latest[i].directory == directory)
            return &vacancies->latest[i];
    return NULL;
}

void vacancies_note(struct vacancies *vacancies, uint64_t directory, const char *name,
                    bool was_encrypted)
{
    const uint64_t hash = hash_of(name);
    struct vacancy *earlier;

    pthread_mutex_lock(&vacancies->lock);
    earlier = find(vacancies, directory, hash);
    if (earlier)
        *earlier = (struct vacancy){0};
    if (was_encrypted)
        vacancies->latest[vacancies->next++ % MAX_VACANCIES] =
            (struct vacancy){directory, hash, monotonic_ns() + VACANCY_SECONDS * NS_PER_S};
    pthread_mutex_unlock(&vacancies->lock);
}

bool vacancies_have(struct vacancies *vacancies, uint64_t directory, const char *name)
{
    const uint64_t hash = hash_of(name);
    const struct vacancy *found;
    bool is_recent;

    pthread_mutex_lock(&vacancies->lock);
    found = find(vacancies, directory, hash);
    is_recent = found && monotonic_ns() < found->until_ns;
    pthread_mutex_unlock(&vacancies->lock);
    return is_recent;
}

void vacancies_forget(struct vacancies *vacancies, uint64_t directory)
{
    pthread_mutex_lock(&vacancies->lock);
    for (size_t i = 0; i < MAX_VACANCIES; i++)
        if (vacancies->latest[i].directory == directory)
            vacancies->latest[i] = (struct vacancy){0};
    pthread_mutex_unlock(&vacancies->lock);
}
