/* Requests on a timeline, in the Trace Event Format that Perfetto and Chrome open. */
#pragma once

#include "prof/attribution/attribution.h"
#include "prof/span.h"

#include <stdio.h>

/* One request, as a mount hands it to measfs record. Times are from the start of the recording. */
struct timed_request {
    uint32_t size; /* of this structure, which changes whenever its layout does */
    uint32_t op;
    uint64_t number; /* counts the requests that were dropped, too */
    uint32_t worker; /* the daemon's thread */
    uint32_t process_id;
    uint32_t has_failed;
    uint32_t stretch_count; /* may exceed MAX_STRETCHES */
    uint64_t offset;
    uint64_t bytes;
    uint64_t began_ns; /* when the daemon began to receive it */
    uint64_t ended_ns; /* when it had replied */
    uint64_t layer_ns[PROF_LAYERS];
    struct {
        uint64_t layer;
        uint64_t began_ns;
        uint64_t ns;
    } stretches[MAX_STRETCHES];
    char process[PROCESS_NAME_BYTES];
    char path[RANKED_NAME_BYTES];
};

/* `about` is an object, which becomes the file's "otherData" and is freed. 0 or a negative errno.
 */
int trace_events_write(const struct timed_request *requests, size_t count, json_t *about,
                       FILE *out);
