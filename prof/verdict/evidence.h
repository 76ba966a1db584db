/*
 * A run reduced to what the verdict needs. It is saved in stats.json, so that predictions can be
 * made later and elsewhere. Times are sums in seconds. docs/files.md describes each field.
 */
#pragma once

#include "base/json.h"
#include "prof/snapshot.h"

struct flow {
    double requests;
    double transfers; /* those of the requests that carry data */
    double sequential;
    double syncs;
    double bytes;
    double backing_bytes;
    double gcm_bytes;
    double xts_bytes;
    double extra_reads;
    double creates; /* of files */
    double opens;

    double active_s;
    double callers_s;
    double files_s;
    double inside_s;
    double reader_s; /* for which callers were watched while the kernel read ahead for them */
    double reader_cpu_s;

    double fuse_s;
    double crypto_s;
    double backing_s;
    double daemon_s;
    double extra_s;
    double preempted_s; /* the part of crypto_s that was spent off the CPU */

    double wait_s; /* the part of backing_s that was not CPU work */
    double sync_wait_s;
    double stall_s;
    double extra_wait_s;
    double busy_s; /* of a modelled device */
    double extra_busy_s;
};

/* The flags are doubles too, 0 or 1, to be saved like the rest. */
struct evidence {
    struct flow flows[PROF_FLOWS];
    double active_s;
    double paused_s;
    double pauses;
    double command_s;
    double cores;
    double direct;
    double caches_reads;
    double caches_writes;
    double device_read_bytes;
    double device_written_bytes;
    double disk_bytes;      /* that the source's disk moved for everyone; 0 if unknown */
    double model_read_mb_s; /* 0 on a real device */
    double model_write_mb_s;
    double model_late_share;
    double gcm_ns_per_byte;
    double xts_ns_per_byte;
    double warm_trip_ns;
};

void evidence_gather(const struct prof_snapshot *snapshot, struct evidence *evidence);

/* Appends a run of the same work on a mount like the earlier ones. `sum` begins all zero. */
void evidence_add(struct evidence *sum, const struct evidence *more);

/* NULL without memory. */
json_t *evidence_json(const struct evidence *evidence);

/* Reads a stats.json. Returns 0 or -EINVAL. */
int evidence_from_json(struct evidence *evidence, const json_t *root, struct error *error);

static inline bool evidence_is_modelled(const struct evidence *evidence)
{
    return evidence->model_read_mb_s > 0;
}

/* Whether so many transfers were slower in the source than in the model that the run shows that. */
static inline bool evidence_shows_source(const struct evidence *evidence)
{
    return evidence->model_late_share > 0.25;
}
