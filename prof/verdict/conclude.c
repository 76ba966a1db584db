/* From the flows' costs to a verdict, for a run and for a prediction alike. */
#include "prof/verdict/load.h"

#include <math.h>

/* By rule of thumb, less work than this says more about chance than about the workload. */
#define MIN_REQUESTS 32
#define MIN_ACTIVE_S 0.02

/* The rest of the range vanishes at a cost of 0, and no estimate is exact. Also a rule of thumb. */
#define MIN_HALFWIDTH 0.01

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
            finding->seconds * measured->callers_s / fmax(measured->active_s, INSTANT_S);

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
    total_s = fmax(mount->seconds, INSTANT_S);
    mount->cost /= total_s;
    mount->low /= total_s;
    mount->high = mount->high / total_s + MIN_HALFWIDTH;
    classify(mount, crypto_s, evidence->active_s);
}
