/*
 * Collects spans. Each thread records into a shard of its own, with no lock and no allocation; a
 * snapshot merges the shards. Only activity.h writes to shared cache lines.
 */
#pragma once

#include "prof/snapshot.h"
#include "prof/span.h"

struct prof_recorder;
struct prof_shard;

/* NULL when out of memory. */
struct prof_recorder *prof_recorder_new(bool enabled);
void prof_recorder_free(struct prof_recorder *recorder);

/* A shard lives as long as its recorder and serves one thread at a time. NULL without memory. */
struct prof_shard *prof_shard_new(struct prof_recorder *recorder);

/* Opens this thread's span for a request whose receipt began at `started` and has just ended. */
void prof_begin(struct prof_shard *shard, const struct prof_request *request, uint64_t started);

/*
 * Call just before replying. The span is recorded after the reply, so the caller could otherwise
 * take a snapshot that misses a request it has seen complete; snapshots wait for prof_end().
 * A request that is never answered gets no round trip added. Returns what prof_enter() would.
 */
uint64_t prof_replying(void);

/* Records and closes this thread's span. */
void prof_end(void);

void prof_set_enabled(struct prof_recorder *recorder, bool enabled);
bool prof_is_enabled(const struct prof_recorder *recorder);

/* Both are for start-up, while no request counts. `kernel` may be NULL. */
void prof_set_round_trip(struct prof_recorder *recorder, const struct round_trip *round_trip);
void prof_set_sampler(struct prof_recorder *recorder, struct sampler_state *kernel);

/* The open span's time so far by layer, all of it measured in the daemon. */
void prof_time_so_far(uint64_t layer_ns[PROF_LAYERS]);

/* Measures what recording a read costs, in nanoseconds; 0 without memory. */
double prof_measure_probe(void);

/* Starts the snapshots anew. Requests now in progress are never counted. */
void prof_reset(struct prof_recorder *recorder);

/* Fills all of `snapshot` but its setup. */
void prof_take_snapshot(struct prof_recorder *recorder, struct prof_snapshot *snapshot);

/* The same, but its operations go back past every reset, so none of their counts ever falls. */
void prof_take_totals(struct prof_recorder *recorder, struct prof_snapshot *snapshot);
