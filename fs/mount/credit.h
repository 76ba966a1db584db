/* Finds the file, the process and the user that a request is credited to. */
#pragma once

#include "prof/attribution/attribution.h"
#include "prof/span.h"

struct request;
struct fuse_in_header;

/* Each thread of the loop has one. Set `desk`, and zero the rest. */
struct credit {
    struct desk *desk;

    /* Of the present request. */
    bool is_found;
    uint32_t process_id;
    struct tab_key key;
    struct tab_path path; /* only if the desk has no tab for it, or the span has a log */
};

/*
 * Call before the reply, while the kernel still holds the request's node. `name` is the one in that
 * directory which the request is about, or NULL.
 */
void credit_find(struct credit *credit, struct request *req, const struct fuse_in_header *header,
                 const char *name);

/* Call once the span is finished, if `is_found`. A request that had no reply is not. */
void credit_add(struct credit *credit, const struct prof_span *span,
                const uint64_t layer_ns[PROF_LAYERS]);
