#include "workloads/load/meter.h"

#include "base/clock.h"

#include <sys/param.h>

void meter_start(struct meter *meter, uint64_t expected_ns)
{
    *meter = (struct meter){.bin_ns = MAX(expected_ns / (METER_BINS - 4), 1000U)};
    meter->started_ns = meter->ended_ns = monotonic_ns();
}

void meter_resume(struct meter *meter, uint64_t elapsed_ns)
{
    meter->ended_ns = monotonic_ns();
    meter->started_ns = meter->ended_ns - elapsed_ns;
}

static void add_bin(struct meter_bin *into, const struct meter_bin *from)
{
    into->operations += from->operations;
    into->bytes += from->bytes;
    for (size_t i = 0; i < HISTOGRAM_BUCKETS; i++)
        into->latencies[i] += from->latencies[i];
}

static void double_bins(struct meter *meter)
{
    for (size_t i = 1; i < METER_BINS; i++) {
        add_bin(&meter->bins[i / 2], &meter->bins[i]);
        meter->bins[i] = (struct meter_bin){0};
    }
    meter->bin_ns *= 2;
}

void meter_count(struct meter *meter, uint64_t began_ns, uint64_t bytes)
{
    const uint64_t now = monotonic_ns(), ns = now - began_ns;
    /* A queued operation can have begun before the meter did. */
    const uint64_t since = MAX(began_ns, meter->started_ns);
    uint64_t last;

    while ((now - meter->started_ns) / meter->bin_ns >= METER_BINS)
        double_bins(meter);
    last = (now - meter->started_ns) / meter->bin_ns;
    meter->bins[last].latencies[histogram_bucket(ns)]++;
    for (uint64_t i = (since - meter->started_ns) / meter->bin_ns; i <= last; i++) {
        const uint64_t from = meter->started_ns + i * meter->bin_ns;
        const double share = now > since
                                 ? (double)(MIN(now, from + meter->bin_ns) - MAX(since, from)) /
                                       (double)(now - since)
                                 : 1;

        meter->bins[i].operations += share;
        meter->bins[i].bytes += share * (double)bytes;
    }

    meter->ended_ns = now;
    meter->bytes += bytes;
    histogram_add(&meter->latency, ns);
}

void meter_merge(struct meter *into, struct meter *from)
{
    while (into->bin_ns != from->bin_ns)
        double_bins(into->bin_ns < from->bin_ns ? into : from);
    for (size_t i = 0; i < METER_BINS; i++)
        add_bin(&into->bins[i], &from->bins[i]);
    into->ended_ns = MAX(into->ended_ns, into->started_ns + (from->ended_ns - from->started_ns));
    into->bytes += from->bytes;
    histogram_merge(&into->latency, &from->latency);
}

size_t meter_whole_bins(const struct meter *meter)
{
    return (meter->ended_ns - meter->started_ns) / meter->bin_ns;
}
