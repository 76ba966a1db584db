/*
 * The names that encrypted files have lost in the last seconds. It keeps only their hashes, and
 * only the latest, since a program that saves a file fills the name again at once. Thread-safe.
 */
#pragma once

#include "fs/inode/node.h"

#define VACANCY_SECONDS 10
#define MAX_VACANCIES   256

/* All zero is empty, apart from the lock. */
struct vacancies {
    pthread_mutex_t lock;
    size_t next; /* counts them, and so gives the place of the oldest */
    struct vacancy {
        uint64_t hash;
        uint64_t until_ns;
    } latest[MAX_VACANCIES];
};

/* A plain file that loses a name takes back what is known of it. */
void vacancies_note(struct vacancies *vacancies, const struct node *directory, const char *name,
                    bool was_encrypted);
bool vacancies_have(struct vacancies *vacancies, const struct node *directory, const char *name);
