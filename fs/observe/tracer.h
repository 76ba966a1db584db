/* Records requests in the mount's two spools: as a trace to replay, and for a timeline. */
#pragma once

#include "fs/observe/credit.h"
#include "fs/observe/spool.h"

#define TRACE_HEADING "measfs trace 1\n"

/*
 * For a request that succeeded. Call before the reply, so that what depends on this request comes
 * after it. `transport_ns` is about how long its caller waits beyond the daemon's time until now.
 */
void tracer_note(struct spool *trace, struct request *req, const struct message *message,
                 uint64_t transport_ns);

/* For a finished span that has a log. */
void tracer_note_times(struct spool *times, uint64_t number, const struct prof_span *span,
                       const struct credit *credit, const uint64_t layer_ns[PROF_LAYERS]);
