#include "prof/recent.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

struct recent {
    pthread_mutex_t lock; /* guards the rest */
    struct prof_snapshot older;
    struct prof_snapshot newer;
};

struct recent *recent_new(void)
{
    struct recent *recent = calloc(1, sizeof(*recent));

    if (recent)
        pthread_mutex_init(&recent->lock, NULL);
    return recent;
}

void recent_free(struct recent *recent)
{
    if (recent)
        pthread_mutex_destroy(&recent->lock);
    free(recent);
}

static void copy(struct prof_snapshot *into, const struct prof_snapshot *from)
{
    memcpy(into, from, offsetof(struct prof_snapshot, ops));
    prof_copy_ops(into->ops, from->ops);
}

void recent_add(struct recent *recent, const struct prof_snapshot *snapshot)
{
    double last_s;

    pthread_mutex_lock(&recent->lock);
    last_s = recent->newer.epoch == snapshot->epoch ? recent->newer.elapsed_s : 0;
    if (snapshot->elapsed_s - last_s >= RECENT_STEP_S) {
        copy(&recent->older, &recent->newer);
        copy(&recent->newer, snapshot);
    }
    pthread_mutex_unlock(&recent->lock);
}

void recent_narrow(struct recent *recent, struct prof_snapshot *snapshot)
{
    pthread_mutex_lock(&recent->lock);
    prof_snapshot_subtract(snapshot, &recent->older);
    pthread_mutex_unlock(&recent->lock);
}
