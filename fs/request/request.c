#include "fs/request/request.h"

#include "base/pages.h"
#include "crypto/secret.h"

#include <stdlib.h>

void request_wipe(struct request *req)
{
    for (size_t use = 0; use < SCRATCH_USES; use++) {
        free_wiped(req->scratch[use], SCRATCH_BYTES);
        req->scratch[use] = NULL;
    }
    cipher_state_release(&req->ciphers);
    secret_wipe_traces();
}

void request_release(struct request *req)
{
    request_wipe(req);
    uring_close(&req->ring);
}

void *request_alloc(const struct request *req, size_t size)
{
    return req->feeds_device ? contiguous_alloc(size) : aligned_alloc(IO_ALIGNMENT, size);
}

uint8_t *scratch(struct request *req, enum scratch_use use)
{
    if (!req->scratch[use])
        req->scratch[use] = request_alloc(req, SCRATCH_BYTES);
    return req->scratch[use];
}

void request_stall(struct request *req, bool is_stalled)
{
    if (req->overseer)
        req->overseer->on_stall(req->overseer->context, is_stalled);
}

bool request_is_abandoned(struct request *req)
{
    return req->overseer && req->overseer->has_given_up(req->overseer->context);
}
