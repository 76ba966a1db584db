#include "prof/verdict/device.h"

#include "base/text.h"

#include <errno.h>
#include <math.h>
#include <string.h>

#define MIB                1048576.0
#define DEFAULT_HOST_CACHE (256 * MIB)

/* Typical figures of a 7,200 rpm disk, a Samsung 870 EVO and a Samsung 980. */
static const struct device_profile built_in[] = {
    {.name = "hdd",
     .read_mb_s = 150,
     .write_mb_s = 150,
     .write_latency_us = 50,
     .channels = 1,
     .rpm = 7200,
     .seek_min_us = 1800,
     .seek_max_us = 13800,
     .capacity_bytes = 1e12,
     .read_ahead_bytes = 4 * MIB,
     .write_cache_bytes = 4 * MIB,
     .host_cache_bytes = DEFAULT_HOST_CACHE,
     .flush_us = 8333},
    {.name = "sata-ssd",
     .read_mb_s = 560,
     .write_mb_s = 530,
     .read_latency_us = 70,
     .write_latency_us = 22,
     .write_iops = 88000,
     .channels = 8,
     .read_ahead_bytes = 2 * MIB,
     .write_cache_bytes = 4 * MIB,
     .host_cache_bytes = DEFAULT_HOST_CACHE,
     .flush_us = 500},
    {.name = "nvme",
     .read_mb_s = 3500,
     .write_mb_s = 3000,
     .read_latency_us = 58,
     .write_latency_us = 17,
     .write_iops = 480000,
     .channels = 30,
     .read_ahead_bytes = 2 * MIB,
     .write_cache_bytes = 4 * MIB,
     .host_cache_bytes = DEFAULT_HOST_CACHE,
     .flush_us = 200},
    /* No device at all: only the CPU is left. */
    {.name = "tmpfs", .read_mb_s = 1e6, .write_mb_s = 1e6, .channels = DEVICE_MAX_CHANNELS},
};

#define FIELD(name, min, max, is_optional)                                                         \
    {                                                                                              \
#name, offsetof(struct device_profile, name), min, max, is_optional                        \
    }

static const struct field fields[] = {
    FIELD(read_mb_s, DEVICE_MIN_MB_S, 1e6, false),
    FIELD(write_mb_s, DEVICE_MIN_MB_S, 1e6, false),
    FIELD(read_latency_us, 0, 1e6, false),
    FIELD(write_latency_us, 0, 1e6, false),
    FIELD(write_iops, 0, 1e9, true),
    FIELD(channels, 1, DEVICE_MAX_CHANNELS, true),
    FIELD(rpm, 0, 1e5, true),
    FIELD(seek_min_us, 0, 1e6, true),
    FIELD(seek_max_us, 0, 1e6, true),
    FIELD(capacity_bytes, 0, 1e18, true),
    FIELD(read_ahead_bytes, 0, 1024 * MIB, true),
    FIELD(write_cache_bytes, 0, 1e12, true),
    FIELD(host_cache_bytes, 0, 1e12, true),
    FIELD(flush_us, 0, 1e7, true),
    FIELD(burst_bytes, 0, 1e12, true),
    {0},
};

static int check_keys(json_t *root, struct error *error)
{
    for (void *at = json_object_iter(root); at; at = json_object_iter_next(root, at)) {
        const char *key = json_object_iter_key(at);
        const struct field *field = fields;

        while (field->name && strcmp(field->name, key) != 0)
            field++;
        if (!field->name && strcmp(key, "name") != 0 && strcmp(key, "note") != 0)
            return fail(error, -EINVAL, "\"%s\" is not a field of a device profile", key);
    }
    return 0;
}

static int check_together(const struct device_profile *profile, struct error *error)
{
    if (profile->channels != floor(profile->channels))
        return fail(error, -EINVAL, "\"channels\" must be a whole number");
    if (profile->rpm > 0 && profile->rpm < 60)
        return fail(error, -EINVAL, "\"rpm\" must be 0, or at least 60");
    if (profile->write_iops > 0 && profile->write_iops < 1)
        return fail(error, -EINVAL, "\"write_iops\" must be 0, or at least 1");
    if (profile->seek_max_us < profile->seek_min_us)
        return fail(error, -EINVAL, "\"seek_max_us\" must be at least \"seek_min_us\"");
    if (profile->seek_max_us > 0 && profile->capacity_bytes < MIB)
        return fail(error, -EINVAL,
                    "\"capacity_bytes\" must be at least 1 MiB for a device that seeks");
    return 0;
}

static int read_name(struct device_profile *profile, const json_t *value, struct error *error)
{
    const char *name = value ? json_string_value(value) : "custom";
    size_t length = 0;

    while (name && name[length] >= ' ' && name[length] <= '~')
        length++;
    if (length == 0 || length >= sizeof(profile->name) || name[length])
        return fail(error, -EINVAL, "\"name\" must be 1 to %zu printable ASCII characters",
                    sizeof(profile->name) - 1);
    memcpy(profile->name, name, length + 1);
    return 0;
}

int device_profile_from_json(struct device_profile *profile, json_t *root, struct error *error)
{
    int err = check_keys(root, error);

    *profile = (struct device_profile){.channels = 1, .host_cache_bytes = DEFAULT_HOST_CACHE};
    if (!err)
        err = fields_from_json(fields, profile, root, "", error);
    return err ? err : read_name(profile, json_object_get(root, "name"), error);
}

int device_profile_load(struct device_profile *profile, const char *name_or_path,
                        struct error *error)
{
    json_t *root;
    int err;

    for (size_t i = 0; i < COUNT_OF(built_in); i++) {
        if (strcasecmp(name_or_path, built_in[i].name) == 0) {
            *profile = built_in[i];
            return 0;
        }
    }
    if (!strpbrk(name_or_path, "./"))
        return fail(error, -EINVAL,
                    "%s: unknown device; give hdd, sata-ssd, nvme, tmpfs or PATH.json",
                    name_or_path);
    err = json_load_object(name_or_path, JSON_FILE_MAX_BYTES, &root, error);
    if (err)
        return err;
    err = device_profile_from_json(profile, root, error);
    json_decref(root);
    return fail_in(error, err ? err : check_together(profile, error), "%s", name_or_path);
}

int device_profile_save(const struct device_profile *profile, const char *path, struct error *error)
{
    json_t *json = device_profile_json(profile);
    const int failed = json_dump_file(json, path, 0);

    json_decref(json);
    return failed ? fail(error, -EIO, "cannot write %s", path) : 0;
}

json_t *device_profile_json(const struct device_profile *profile)
{
    return json_with(fields_to_json(fields, profile), "name", json_string(profile->name));
}

/* An arm accelerates and brakes, so its time grows with the root of the distance. */
double device_seek_s(const struct device_profile *profile, double distance_bytes)
{
    if (profile->seek_max_us <= 0)
        return 0;
    return (profile->seek_min_us + (profile->seek_max_us - profile->seek_min_us) *
                                       sqrt(fmin(distance_bytes / profile->capacity_bytes, 1))) /
           US_PER_S;
}

double device_revolution_s(const struct device_profile *profile)
{
    return profile->rpm > 0 ? 60 / profile->rpm : 0;
}

double device_transfer_s(const struct device_profile *profile, bool writing, double bytes)
{
    return bytes / BYTES_PER_MB / (writing ? profile->write_mb_s : profile->read_mb_s);
}
