/*
 * Collects spans. Each thread records into a shard of its own, with no lock and no allocation; a
 * snapshot merges the shards. Only activity.h writes to shared cache lines.
 */
#pragma once

#include "prof/account.h"
#include "prof/snapshot.h"

struct prof_recorder;

/* NULL when out of memory. */
struct prof_recorder *prof_recorder_new(bool enabled);
void prof_recorder_free(struct prof_recorder *recorder);

/* A shard lives as long as its recorder and serves one thread at a time. NULL without memory. */
struct prof_shard *prof_shard_new(struct prof_recorder *recorder);

/* Opens the span for a request whose receipt began at `started` and has just ended. */
void prof_begin(struct prof_span *span, struct prof_shard *shard,
                const struct prof_request *request, uint64_t started);

/*
 * Call just before replying. The span is recorded after the reply, so the caller could otherwise
 * take a snapshot that misses a request it has seen complete; snapshots wait for prof_end().
 * A request that is never answered gets no round trip added. Returns the time, in ticks.
 */
uint64_t prof_replying(struct prof_span *span);

/* Call just after replying, with the time at which that began. */
void prof_replied(struct prof_span *span, uint64_t since);

/* Records and closes a span that is open, and yields its time by layer. prof_end() must follow. */
void prof_finish(struct prof_span *span, uint64_t ns[PROF_LAYERS]);

/* Ends the request, and records its span if that is still open. */
void prof_end(struct prof_span *span);

void prof_set_enabled(struct prof_recorder *recorder, bool enabled);
bool prof_is_enabled(const struct prof_recorder *recorder);

/* Both are for start-up, while no request counts. `kernel` may be NULL. */
void prof_set_round_trip(struct prof_recorder *recorder, const struct round_trip *round_trip);
void prof_set_sampler(struct prof_recorder *recorder, struct sampler_state *kernel);

/* Measures what recording a read costs, in nanoseconds; 0 without memory. */
double prof_measure_probe(void);

/* Starts the snapshots anew. Requests now in progress are never counted. */
void prof_reset(struct prof_recorder *recorder);

/* Returns when every request that has had its reply has also had its prof_end(). */
void prof_await_replies(struct prof_recorder *recorder);

/* Fills all of `snapshot` but its setup and what lies below. */
void prof_take_snapshot(struct prof_recorder *recorder, struct prof_snapshot *snapshot);

/* The same, but cheap while nothing is recorded. Keep `*changes`, at first 0, with the snapshot. */
void prof_refresh_snapshot(struct prof_recorder *recorder, struct prof_snapshot *snapshot,
                           uint64_t *changes);

/* The same, but its operations go back past every reset, so none of their counts ever falls. */
void prof_take_totals(struct prof_recorder *recorder, struct prof_snapshot *snapshot);
