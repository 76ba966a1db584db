/*
 * The names that encrypted files have lost in the last seconds. It keeps only their hashes, and
 * only the latest, since a program that saves a file fills the name again at once. Thread-safe.
 */
#pragma once

#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>

#define VACANCY_SECONDS 10
#define MAX_VACANCIES   256

/* All zero is empty, apart from the lock. */
struct vacancies {
    pthread_mutex_t lock;
    size_t next; /* counts them, and so gives the place of the oldest */
    struct vacancy {
        uint64_t directory;
        uint64_t name;
        uint64_t until_ns;
    } latest[MAX_VACANCIES];
};

/*
 * `directory` is from node_fingerprint(). A plain file that loses a name takes back what is known
 * of it.
 */
void vacancies_note(struct vacancies *vacancies, uint64_t directory, const char *name,
                    bool was_encrypted);
bool vacancies_have(struct vacancies *vacancies, uint64_t directory, const char *name);
void vacancies_forget(struct vacancies *vacancies, uint64_t directory);
