/* What a storage device can do: the input of the device model and of predictions. */
#pragma once

#include "base/json.h"

#define DEVICE_MAX_CHANNELS 256
#define DEVICE_MIN_MB_S     0.1

/* The units of a profile. */
#define BYTES_PER_MB 1e6
#define US_PER_S     1e6

/* docs/files.md describes each field. Those that a device lacks are 0. */
struct device_profile {
    char name[64];
    double read_mb_s;
    double write_mb_s;
    double read_latency_us;
    double write_latency_us;
    double write_iops;
    double channels;
    double rpm;
    double seek_min_us;
    double seek_max_us;
    double capacity_bytes;
    double read_ahead_bytes;
    double write_cache_bytes;
    double host_cache_bytes;
    double flush_us;
    double burst_bytes;
};

/* Takes a built-in name, or the path of a JSON file. Returns 0 or -EINVAL. */
int device_profile_load(struct device_profile *profile, const char *name_or_path,
                        struct error *error);

/* Returns 0 or -EINVAL. */
int device_profile_from_json(struct device_profile *profile, json_t *root, struct error *error);

/* NULL without memory. */
json_t *device_profile_json(const struct device_profile *profile);

/* Seconds to bring the head over this distance, not counting rotation. */
double device_seek_s(const struct device_profile *profile, double distance_bytes);

/* Seconds for one turn of the platter. */
double device_revolution_s(const struct device_profile *profile);

double device_transfer_s(const struct device_profile *profile, bool writing, double bytes);

int device_profile_save(const struct device_profile *profile, const char *path,
                        struct error *error);
