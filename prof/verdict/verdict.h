/*
 * What encryption costs in throughput, from one run and no baseline. docs/method.md has the
 * method.
 */
#pragma once

#include "prof/verdict/evidence.h"

/* The costs that divide hidden, partial and exposed, by definition. */
#define HIDDEN_BELOW 0.05
#define EXPOSED_FROM 0.10

enum exposure {
    CRYPTO_UNUSED,
    CRYPTO_INCONCLUSIVE,
    CRYPTO_HIDDEN,
    CRYPTO_PARTIAL,
    CRYPTO_EXPOSED,
};

/* The bottleneck is a layer, or else the caller, who takes the place of the total. */
#define BOTTLENECK_CALLER PROF_TOTAL

/* The kinds of run whose estimates have errors of different sizes. */
enum regime {
    ONE_CALLER, /* who waits for each request, while the device has time to spare */
    MANY_CALLERS,
    AHEAD_OF_CALLER, /* the kernel reads ahead or writes back */
    DEVICE_SATURATED,
    REGIMES,
};

/* `cost` is 1 - encrypted / plain throughput. */
struct finding {
    enum exposure crypto;
    double cost;
    double low;
    double high;
    double shares[COST_PARTS]; /* of the cost; they add up to 1 unless encryption is unused */
    enum regime regime;
    enum prof_layer bottleneck;
    double device_busy; /* the share of the time; on a real device, that spent waiting for it */
    bool waits_for_device;
    double seconds; /* that the work took, or would take */
    double requests;
    double bytes;
};

#define MAX_WARNINGS 4

struct verdict {
    struct finding mount;
    struct finding flows[PROF_FLOWS];
    const char *warnings[MAX_WARNINGS + 1]; /* ends with NULL */
};

enum cipher_choice {
    CIPHER_AS_RUN,
    CIPHER_GCM,
    CIPHER_XTS,
};

/* What a measured interval says. It is partly exposed from 5%, wherever the interval ends. */
enum exposure exposure_between(double low, double high);

enum cost_part largest_share(const double shares[COST_PARTS]);

/* For the run as it happened. */
void verdict_of_run(const struct evidence *evidence, struct verdict *verdict);
void verdict_of_snapshot(const struct prof_snapshot *snapshot, struct verdict *verdict);

/*
 * For the same work on another device, with another cipher, or both. `device` may be NULL. A run
 * that used no cipher is taken as if all its files had the chosen one.
 */
void verdict_predict(const struct evidence *evidence, const struct device_profile *device,
                     enum cipher_choice cipher, struct verdict *verdict);

/* For a plain run: what it would lose because its device has to move more bytes for GCM. */
double verdict_surplus_cost(const struct evidence *evidence);
