#include "workloads/analysis/limits.h"

#include "workloads/analysis/blind_spots.h"

#include <math.h>

double cores_at(const struct row *row, double throughput)
{
    /* Most of that CPU time does not grow with the readers' rate. */
    if (has_bulk_writer(row->group->workload))
        return effort_of(row).usage.cpu_s / effort_of(row).seconds;
    return throughput > 0 ? row->measures[MEASURE_CPU] * throughput : (double)NAN;
}

double cpu_limit_of(const struct row *row, const struct experiment *experiment)
{
    const double cores = fact_named(experiment, CORES_FACT).number;

    if (has_bulk_writer(row->group->workload) || cores <= 0)
        return NAN;
    return cores / row->measures[MEASURE_CPU];
}

/* Two places in a file are a third of its size apart on average. */
static double positioning_s(const struct group *group)
{
    const struct device_profile *profile = &group->target.profile;

    return device_seek_s(profile, (double)group->parameters.size / 3) +
           device_revolution_s(profile) / 2;
}

static double random_reads_per_s(const struct group *group)
{
    const struct device_profile *profile = &group->target.profile;
    const struct parameters *set = &group->parameters;
    const double moving_s = device_transfer_s(profile, false, (double)set->block_size);
    const double at_once = fmin((double)(set->threads * set->queue_depth), profile->channels);

    return fmin(at_once / (profile->read_latency_us / US_PER_S + positioning_s(group) + moving_s),
                1 / moving_s);
}

static double random_writes_per_s(const struct group *group)
{
    const struct device_profile *profile = &group->target.profile;
    const struct parameters *set = &group->parameters;
    const double moving_s = device_transfer_s(profile, true, (double)set->block_size);
    double most = 1 / (moving_s + positioning_s(group));

    if (set->cache == CACHING_DIRECT)
        most = fmin(most, (double)(set->threads * set->queue_depth) /
                              (profile->write_latency_us / US_PER_S + moving_s));
    return profile->write_iops > 0 ? fmin(most, profile->write_iops) : most;
}

double rated_throughput_of(const struct group *group)
{
    const struct workload *workload = group->workload;
    const struct parameters *set = &group->parameters;
    const bool writes = workload->flushing != FLUSH_NOTHING;

    if (group->target.profile.read_mb_s <= 0 || !workload->pass_of || has_arrivals(set) ||
        set->cache == CACHING_WARM || (writes && set->sync != SYNCING_END))
        return 0;
    if (workload->is_random)
        return writes ? random_writes_per_s(group) : random_reads_per_s(group);
    return writes ? group->target.profile.write_mb_s : group->target.profile.read_mb_s;
}
