#include "crypto/nonce.h"

#include "crypto/bytes.h"
#include "crypto/secret.h"

#include <pthread.h>

static int take_batch(struct nonce_batch *batch)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; /* guards the next two */
    static struct nonce_batch run;
    static bool has_start;
    int err;

    pthread_mutex_lock(&lock);
    err = has_start ? 0 : random_bytes(&run, sizeof(run));
    has_start = !err;
    *batch = (struct nonce_batch){run.prefix, run.next, err ? 0 : NONCES_PER_BATCH};
    /* To come round to its start, a run would take 500 years at a thousand million a second. */
    run.next += NONCES_PER_BATCH;
    pthread_mutex_unlock(&lock);
    return err;
}

int nonce_draw(struct nonce_batch *batch, uint8_t nonce[GCM_NONCE_BYTES])
{
    const int err = batch->left ? 0 : take_batch(batch);

    if (err)
        return err;
    put_le(nonce, batch->next++, sizeof(batch->next));
    put_le(nonce + sizeof(batch->next), batch->prefix, sizeof(batch->prefix));
    batch->left--;
    return 0;
}
