/* Finds the file, the process and the user that a request is credited to. */
#pragma once

#include "fs/observe/senders.h"
#include "fs/protocol/message.h"
#include "fs/request/request.h"

/* Each thread of the loop has one. Set `cache`, and zero the rest. */
struct credit {
    struct usage_cache *cache;

    /* Of the present request. */
    bool is_found;
    uint32_t process_id;
    struct usage_key key;
    struct usage_path path; /* only if the cache has no entry for it, or the span has a log */
};

/* Call before the reply, while the kernel still holds the request's node. */
void credit_find(struct credit *credit, struct senders *senders, struct request *req,
                 const struct message *message);

/* Call once the span is finished, if `is_found`. A request that had no reply is not. */
void credit_add(struct credit *credit, const struct prof_span *span,
                const uint64_t layer_ns[PROF_LAYERS]);
