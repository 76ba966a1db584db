/* From the flows' costs to a verdict, for a run and for a prediction alike. */
#include "prof/verdict/load.h"

#include <math.h>
#include <string.h>

/* By rule of thumb, less work than this says more about chance than about the workload. */
#define MIN_REQUESTS 32
#define MIN_ACTIVE_S 0.02

#define LEAST_PLAIN_SHARE 1e-3 /* this only keeps a cost of 100% from dividing by 0 */

/* So many pauses are a caller's rhythm, as in a build. Fewer are more likely a person's. */
#define RECURRING_PAUSES 8

enum exposure exposure_between(double low, double high)
{
    if (high < HIDDEN_BELOW)
        return CRYPTO_HIDDEN;
    if (isnan(low) || low < HIDDEN_BELOW)
        return CRYPTO_INCONCLUSIVE;
    return low < EXPOSED_FROM ? CRYPTO_PARTIAL : CRYPTO_EXPOSED;
}

enum cost_part largest_share(const double shares[COST_PARTS])
{
    enum cost_part largest = PART_CIPHER;

    for (enum cost_part part = 0; part < COST_PARTS; part++)
        largest = shares[part] > shares[largest] ? part : largest;
    return largest;
}

/* An estimate is named by where it lies, provided that its range rules out the opposite name. */
static enum exposure exposure_of(const struct finding *finding)
{
    if (finding->cost < HIDDEN_BELOW)
        return finding->high < EXPOSED_FROM ? CRYPTO_HIDDEN : CRYPTO_INCONCLUSIVE;
    if (finding->cost < EXPOSED_FROM)
        return finding->low >= HIDDEN_BELOW / 2 ? CRYPTO_PARTIAL : CRYPTO_INCONCLUSIVE;
    return finding->low >= HIDDEN_BELOW ? CRYPTO_EXPOSED : CRYPTO_INCONCLUSIVE;
}

/* The cost if encryption added `factor` times as much time. */
static double with_added_time(double cost, double factor)
{
    return within_bounds(cost) * factor / (1 + within_bounds(cost) * (factor - 1));
}

static void classify(struct finding *finding, const struct band bands[REGIMES], double crypto_s,
                     double measured_s)
{
    const struct band band = bands[finding->regime];
    double sum = 0;

    finding->cost = within_bounds(finding->cost);
    finding->low =
        fmin(within_bounds(with_added_time(finding->low, band.least) - band.margin), finding->cost);
    finding->high =
        fmax(within_bounds(with_added_time(finding->high, band.most) + band.margin), finding->cost);
    for (size_t part = 0; part < COST_PARTS; part++)
        sum += finding->shares[part];
    for (size_t part = 0; part < COST_PARTS; part++)
        finding->shares[part] = sum > 0 ? finding->shares[part] / sum : part == PART_CIPHER;
    finding->crypto = exposure_of(finding);
    if (crypto_s <= 0) {
        finding->crypto = CRYPTO_UNUSED;
        finding->cost = finding->low = finding->high = 0;
        memset(finding->shares, 0, sizeof(finding->shares));
    } else if (finding->requests < MIN_REQUESTS || measured_s < MIN_ACTIVE_S) {
        finding->crypto = CRYPTO_INCONCLUSIVE;
        finding->low = 0;
        finding->high = 1;
    }
}

/* The time that the caller spends computing between its requests, which no cipher changes. */
struct own_time {
    double likely_s, most_s;
};

static struct own_time own_time_of(const struct evidence *evidence)
{
    const double known_s = fmax(evidence->command_s - evidence->active_s, 0);

    if (evidence->command_s > 0)
        return (struct own_time){known_s, known_s};
    return (struct own_time){evidence->pauses >= RECURRING_PAUSES ? evidence->paused_s : 0,
                             evidence->paused_s};
}

static void dilute(struct finding *finding, double seconds, struct own_time own)
{
    finding->cost *= seconds / (seconds + own.likely_s);
    finding->low *= seconds / (seconds + own.most_s);
    finding->high *= seconds / (seconds + own.likely_s);
}

/* The time that encryption adds to a flow if it costs `cost`, and not what the finding says. */
static double added_s(const struct finding *finding, double cost)
{
    const double plain_s =
        finding->seconds * fmax(1 - within_bounds(finding->cost), LEAST_PLAIN_SHARE);

    return plain_s * within_bounds(cost) / fmax(1 - within_bounds(cost), LEAST_PLAIN_SHARE);
}

/* Leaves added times, not shares of time, in the mount's three costs. */
static void add_flows(const struct evidence *evidence, double flows_s, struct verdict *verdict)
{
    struct finding *mount = &verdict->mount;
    double longest = -1;

    for (enum prof_flow flow = 0; flow < PROF_FLOWS; flow++) {
        const struct flow *measured = &evidence->flows[flow];
        struct finding *finding = &verdict->flows[flow];
        /* A flow that only punctuates the others is active for as long, but says less. */
        const double weight =
            finding->seconds * measured->callers_s / fmax(measured->active_s, INSTANT_S);

        if (weight > longest) {
            longest = weight;
            mount->regime = finding->regime;
            mount->bottleneck = finding->bottleneck;
            mount->device_busy = finding->device_busy;
            mount->waits_for_device = finding->waits_for_device;
        }
        if (flow == FLOW_OTHER) {
            finding->shares[PART_CIPHER] = finding->shares[PART_FORMAT] = 0;
            finding->shares[PART_METADATA] = 1;
        }
        for (size_t part = 0; part < COST_PARTS; part++)
            mount->shares[part] += finding->shares[part] * added_s(finding, finding->cost);
        mount->cost += added_s(finding, finding->cost);
        mount->low += added_s(finding, finding->low);
        /* A short flow, however unsure, can cost the mount no more than its share of the time. */
        mount->high += fmin(added_s(finding, finding->high),
                            finding->seconds / fmax(1 - finding->seconds / flows_s, INSTANT_S));
        mount->requests += finding->requests = measured->requests;
        mount->bytes += finding->bytes = measured->bytes;
    }
}

void verdict_conclude(const struct evidence *evidence, const struct band bands[REGIMES],
                      struct verdict *verdict)
{
    const struct own_time own = own_time_of(evidence);
    struct finding *mount = &verdict->mount;
    double crypto_s = 0, measured_s = 0, flows_s = 0, total_s = 0, plain_s;

    for (enum prof_flow flow = 0; flow < PROF_FLOWS; flow++) {
        crypto_s += evidence->flows[flow].crypto_s;
        measured_s += evidence->flows[flow].active_s;
        flows_s += verdict->flows[flow].seconds;
        total_s = fmax(total_s, verdict->flows[flow].seconds);
    }
    add_flows(evidence, fmax(flows_s, INSTANT_S), verdict);
    /* The flows overlap as much as they did in the run. */
    mount->seconds = fmax(total_s, measured_s > 0 ? flows_s * evidence->active_s / measured_s : 0);
    total_s = fmax(mount->seconds, INSTANT_S);
    plain_s = fmax(total_s - mount->cost, LEAST_PLAIN_SHARE * total_s);
    mount->cost /= plain_s + mount->cost;
    mount->low /= plain_s + mount->low;
    mount->high /= plain_s + mount->high;
    if (own.likely_s > total_s)
        mount->bottleneck = BOTTLENECK_CALLER;
    dilute(mount, total_s, own);
    classify(mount, bands, crypto_s, evidence->active_s);
    for (enum prof_flow flow = 0; flow < PROF_FLOWS; flow++) {
        dilute(&verdict->flows[flow], total_s, own);
        classify(&verdict->flows[flow], bands, evidence->flows[flow].crypto_s,
                 evidence->flows[flow].active_s);
    }
}
