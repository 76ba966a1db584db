#include "prof/verdict/load.h"

#include <math.h>

#define PAGE_BYTES   4096.0
#define GCM_OVERHEAD (28 / PAGE_BYTES)

/* Less than this says more about chance than about the workload. */
#define MIN_REQUESTS  32
#define MIN_ACTIVE_S  0.02
#define MIN_HALFWIDTH 0.01

struct load load_of(const struct evidence *evidence, enum prof_flow which)
{
    const struct flow *own = &evidence->flows[which];
    double others_s = 0, overlap;
    struct flow sum = {0};

    for (enum prof_flow flow = 0; flow < PROF_FLOWS; flow++)
        others_s += flow == which ? 0 : evidence->flows[flow].active_s;
    /* 0 if the flows take turns in long phases, 1 if the others are only active while this is. */
    overlap = others_s > 0
                  ? fmin(fmax((own->active_s + others_s - evidence->active_s) / others_s, 0), 1)
                  : 0;
    for (enum prof_flow index = 0; index < PROF_FLOWS; index++) {
        const struct flow *flow = &evidence->flows[index];
        const double weight = (index == which ? 1 : overlap) / fmax(own->active_s, 1e-9);

        /* The kernel lets one writer at a time into a file. */
        sum.callers_s +=
            weight * (index == FLOW_WRITE ? fmin(flow->callers_s, flow->files_s) : flow->callers_s);
        sum.inside_s += weight * flow->inside_s;
        sum.wait_s += weight * flow->wait_s;
        sum.busy_s += weight * flow->busy_s;
    }
    return (struct load){fmax(fmax(sum.callers_s, sum.inside_s), 1), sum.wait_s, sum.busy_s,
                         sum.inside_s};
}

double sequential_share(const struct flow *flow)
{
    return fmin(flow->sequential / fmax(flow->transfers, 1), 1);
}

double gcm_share(const struct flow *flow)
{
    return fmin(flow->gcm_bytes / fmax(flow->bytes, 1), 1);
}

double plain_bytes(const struct flow *flow)
{
    return fmax(flow->bytes, flow->transfers * (1 - sequential_share(flow)) * PAGE_BYTES);
}

/* A block straddles two pages. In a sequential run the second is the next request's first. */
double surplus_bytes(const struct flow *flow)
{
    return gcm_share(flow) * (flow->transfers * (1 - sequential_share(flow)) * PAGE_BYTES +
                              flow->bytes * GCM_OVERHEAD);
}

const char *largest_part(const double parts[5])
{
    unsigned largest = 0;

    for (unsigned i = 1; i < 5; i++)
        largest = parts[i] > parts[largest] ? i : largest;
    return largest == 4 ? "caller" : prof_layer_name(PROF_FUSE + largest);
}

static void classify(struct finding *finding, double crypto_s, double measured_s)
{
    finding->cost = fmin(fmax(finding->cost, 0), 1);
    finding->low = fmin(fmax(finding->low, 0), finding->cost);
    finding->high = fmax(fmin(finding->high, 1), finding->cost);
    if (crypto_s <= 0) {
        finding->crypto = CRYPTO_UNUSED;
        finding->cost = finding->low = finding->high = 0;
    } else if (finding->requests < MIN_REQUESTS || measured_s < MIN_ACTIVE_S) {
        finding->crypto = CRYPTO_INCONCLUSIVE;
        finding->low = 0;
        finding->high = 1;
    } else if (finding->cost < HIDDEN_BELOW) {
        finding->crypto = finding->high < EXPOSED_FROM ? CRYPTO_HIDDEN : CRYPTO_INCONCLUSIVE;
    } else {
        finding->crypto = finding->cost < EXPOSED_FROM ? CRYPTO_PARTIAL : CRYPTO_EXPOSED;
    }
}

void verdict_conclude(const struct evidence *evidence, double uncertainty, struct verdict *verdict)
{
    struct finding *mount = &verdict->mount;
    double crypto_s = 0, longest = -1, measured_s = 0, flows_s = 0, total_s = 0;

    for (enum prof_flow flow = 0; flow < PROF_FLOWS; flow++) {
        const struct flow *measured = &evidence->flows[flow];
        struct finding *finding = &verdict->flows[flow];
        const double halfwidth = uncertainty * finding->cost * (1 - finding->cost) + MIN_HALFWIDTH;
        /* A flow that only punctuates the others is active for as long, but says less. */
        const double weight =
            finding->seconds * measured->callers_s / fmax(measured->active_s, 1e-9);

        if (weight > longest) {
            longest = weight;
            mount->bottleneck = finding->bottleneck;
            mount->device_busy = finding->device_busy;
            mount->waits_for_device = finding->waits_for_device;
        }
        finding->requests = measured->requests;
        finding->bytes = measured->bytes;
        finding->low = fmax(finding->low - halfwidth, 0);
        mount->cost += finding->cost * finding->seconds;
        mount->low += finding->low * finding->seconds;
        mount->high += (finding->high + halfwidth - MIN_HALFWIDTH) * finding->seconds;
        finding->high += halfwidth;
        mount->requests += measured->requests;
        mount->bytes += measured->bytes;
        crypto_s += measured->crypto_s;
        measured_s += measured->active_s;
        flows_s += finding->seconds;
        total_s = fmax(total_s, finding->seconds);
        classify(finding, measured->crypto_s, measured->active_s);
    }
    /* The flows overlap as much as they did in the run. */
    mount->seconds = fmax(total_s, measured_s > 0 ? flows_s * evidence->active_s / measured_s : 0);
    total_s = fmax(mount->seconds, 1e-9);
    mount->cost /= total_s;
    mount->low /= total_s;
    mount->high = mount->high / total_s + MIN_HALFWIDTH;
    classify(mount, crypto_s, evidence->active_s);
}

void verdict_warn(struct verdict *verdict, const char *warning)
{
    for (size_t i = 0; i < MAX_WARNINGS; i++) {
        if (!verdict->warnings[i]) {
            verdict->warnings[i] = warning;
            return;
        }
    }
}
