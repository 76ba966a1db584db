/* The names that encrypted files have lost in the last seconds, as hashes. Thread-safe. */
#pragma once

#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/queue.h>

struct vacancies {
    pthread_mutex_t lock; /* guards the rest */
    void *by_name;        /* for tsearch() */
    TAILQ_HEAD(, vacancy) oldest_first;
};

void vacancies_init(struct vacancies *vacancies);
void vacancies_destroy(struct vacancies *vacancies);

/*
 * `directory` is from node_fingerprint(). A plain file that loses a name takes back what is known
 * of it. Returns 0 or -ENOMEM.
 */
int vacancies_note(struct vacancies *vacancies, uint64_t directory, const char *name,
                   bool was_encrypted);
bool vacancies_have(struct vacancies *vacancies, uint64_t directory, const char *name);
void vacancies_forget(struct vacancies *vacancies, uint64_t directory);
