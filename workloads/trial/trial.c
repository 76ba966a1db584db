#include "workloads/trial/trial.h"

#include "base/clock.h"
#include "base/files.h"
#include "base/status.h"
#include "fs/trial_interface.h"
#include "prof/verdict/verdict.h"
#include "workloads/layout/pace.h"
#include "workloads/load/pattern.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

/* How long the mount is watched first, to choose the length of a slice. */
#define LOOK_NS (NS_PER_S / 4)

#define POLL_NS (NS_PER_S / 10)

/* The stopping rule's limits. A live workload has phases, which a few seconds could miss. */
#define MIN_WATCHED_S 4.0
#define MAX_WATCHED_S 20.0

#define MIN_ROUNDS 12

/* Consecutive rounds are joined into this many batches, which are nearly independent. */
#define MAX_BATCHES 24U

/* Fewer requests than this say nothing about a workload. */
#define MIN_REQUESTS 32

struct live {
    struct trial_order order;
    struct trial_slice slices[TRIAL_MAX_SLICES];
    bool is_watched;
};

static int look(struct watch *watch, struct error *error)
{
    int err = watch_advance(watch, error);

    if (!err && watch->latest->snapshot.setup.passthrough)
        return fail(error, -EOPNOTSUPP,
                    "%s is mounted with passthrough, so plain files' reads and writes never reach "
                    "measfs",
                    watch->root);
    sleep_for(LOOK_NS);
    return err ? err : watch_advance(watch, error);
}

/* Each two slices are a round, in which one rehearses, by lot. */
static void write_order(struct trial_order *order, const struct prof_snapshot *window,
                        const char *cipher, double seconds)
{
    const uint64_t total_ns = MAX((uint64_t)(seconds * NS_PER_S), TRIAL_MIN_SLICE_NS);
    uint64_t random = monotonic_ns(), slice_ns;
    struct prof_op_stats all;

    prof_sum_flow(window, PROF_FLOWS, &all);
    slice_ns = MIN(turn_for_latency(&all.layers[PROF_TOTAL]), total_ns / 2 / MIN_ROUNDS);
    order->version = TRIAL_VERSION;
    order->duration_ns = total_ns;
    /* Half of the slices are spare, for a workload that speeds up. */
    order->slice_ns = MAX(MAX(slice_ns, 2 * total_ns / TRIAL_MAX_SLICES), TRIAL_MIN_SLICE_NS);
    order->first_quota =
        (uint32_t)MAX(all.layers[PROF_TOTAL].count * order->slice_ns / LOOK_NS, UINT64_C(1));
    snprintf(order->cipher, sizeof(order->cipher), "%s", cipher);
    for (size_t i = 0; i < TRIAL_MAX_SLICES; i += 2)
        order->rehearses[i + random_next(&random) % 2] = 1;
}

/* Returns the descriptor of the running trial. */
static int begin(const struct watch *watch, const struct trial_order *order, struct error *error)
{
    const int fd = open(watch_path(watch, CONTROL_TRIAL_NAME).text, O_RDWR | O_CLOEXEC);
    const int err = errno_unless(fd >= 0 && write(fd, order, sizeof(*order)) >= 0);

    if (!err)
        return fd;
    close_after(fd, 0);
    if (err == -EBUSY)
        return fail(error, err, "another trial is running on %s", watch->root);
    if (err == -ENOENT || err == -EPROTO)
        return fail(error, err, "%s is served by another version of measfs; mount it again",
                    watch->root);
    if (err == -EACCES)
        return fail(error, err, "a trial slows %s down, so it is for its owner and root",
                    watch->root);
    return fail_errno(error, err, "cannot start a trial on %s", watch->root);
}

static struct trial_slice sum_of(const struct live *live, size_t count)
{
    struct trial_slice sum = {0};

    for (const struct trial_slice *slice = live->slices; slice < live->slices + count; slice++) {
        sum.lasted_ns += slice->lasted_ns;
        for (size_t kind = 0; kind < TRIAL_KINDS; kind++) {
            sum.requests[kind] += slice->requests[kind];
            sum.latency_ns[kind] += slice->latency_ns[kind];
        }
        for (size_t part = 0; part < COST_PARTS; part++)
            sum.part_ns[part] += slice->part_ns[part];
    }
    return sum;
}

static double total_of(const uint64_t by_kind[TRIAL_KINDS])
{
    double total = 0;

    for (size_t kind = 0; kind < TRIAL_KINDS; kind++)
        total += (double)by_kind[kind];
    return total;
}

/*
 * A slice's requests, each weighted by the mean time of its kind over the whole trial, with
 * `between_ns` added. The weights average 1. Without them, a slice that happened to get more than
 * its share of the syncs would look slow.
 */
static double weighted_requests(const struct trial_slice *slice, const struct trial_slice *all,
                                double between_ns)
{
    const double mean_ns = total_of(all->latency_ns) / total_of(all->requests) + between_ns;
    double requests = 0;

    for (size_t kind = 0; kind < TRIAL_KINDS; kind++)
        if (slice->requests[kind])
            requests += (double)slice->requests[kind] *
                        ((double)all->latency_ns[kind] / (double)all->requests[kind] + between_ns) /
                        mean_ns;
    return requests;
}

static double rate_of(const struct batch *batches, size_t count)
{
    const struct work work = batches_sum(batches, count).all;

    return work.amount / work.seconds;
}

static bool compare(struct live_rates *rates, struct batch batches[2][MAX_BATCHES], size_t count,
                    double significance)
{
    *rates = (struct live_rates){rate_of(batches[0], count), rate_of(batches[1], count),
                                 paired_cost_of(batches[1], batches[0], count,
                                                (struct allowance){.significance = significance})};
    return !isnan(rates->paired.cost);
}

static bool analyse(const struct live *live, size_t count, struct live_result *result)
{
    const size_t rounds = count / 2, batches = MIN(rounds, MAX_BATCHES);
    const struct trial_slice all = sum_of(live, 2 * rounds);
    const double requests = total_of(all.requests);
    const double between_ns =
        fmax((double)all.lasted_ns - total_of(all.latency_ns), 0) / fmax(requests, 1);
    const double significance = live->is_watched ? WATCHED_SIGNIFICANCE : SIGNIFICANCE;
    struct batch elapsed[2][MAX_BATCHES] = {0}, serving[2][MAX_BATCHES] = {0};

    for (size_t i = 0; i < 2 * rounds; i++) {
        const struct trial_slice *slice = &live->slices[i];
        const uint8_t side = live->order.rehearses[i];
        const bool follows_itself = i && live->order.rehearses[i - 1] == side;
        const size_t batch = i / 2 * batches / rounds;

        batch_add(&elapsed[side][batch],
                  (struct work){weighted_requests(slice, &all, between_ns),
                                (double)slice->lasted_ns / NS_PER_S},
                  follows_itself);
        batch_add(&serving[side][batch],
                  (struct work){weighted_requests(slice, &all, 0),
                                total_of(slice->latency_ns) / NS_PER_S},
                  follows_itself);
    }
    for (size_t part = 0; part < COST_PARTS; part++)
        result->part_s[part] = (double)all.part_ns[part] / NS_PER_S;
    result->pairs = rounds;
    return requests >= MIN_REQUESTS && batches >= 2 &&
           compare(&result->throughput, elapsed, batches, significance) &&
           compare(&result->pace, serving, batches, significance);
}

static bool may_stop(const struct live *live, size_t count, uint64_t elapsed_ns,
                     struct live_result *result)
{
    const struct interval *ci95 = &result->throughput.paired.ci95;

    return live->is_watched && count / 2 >= MIN_ROUNDS &&
           (double)elapsed_ns >= MIN_WATCHED_S * NS_PER_S && analyse(live, count, result) &&
           ci95->high - ci95->low <= 2 * PRECISE_COST;
}

/* Returns how many slices there were. */
static ssize_t follow(int fd, struct live *live, struct live_result *result)
{
    const uint64_t began_ns = monotonic_ns(), duration_ns = live->order.duration_ns;
    struct status_line status = {0};
    uint64_t elapsed_ns = 0;
    size_t count = 0;
    int err = 0;

    while (!err && count < TRIAL_MAX_SLICES && elapsed_ns < duration_ns &&
           !may_stop(live, count, elapsed_ns, result)) {
        ssize_t size;

        status_show(&status, "measuring: %u%%", (unsigned)(100 * elapsed_ns / duration_ns));
        sleep_for(POLL_NS);
        elapsed_ns = monotonic_ns() - began_ns;
        /* The slice that ended last is read again, since a request can outlast it. */
        count -= count > 0;
        size = pread(fd, &live->slices[count], sizeof(live->slices) - count * sizeof(*live->slices),
                     (off_t)(count * sizeof(*live->slices)));
        err = job_is_interrupted ? -EINTR : errno_unless(size >= 0);
        count += (size_t)MAX(size, 0) / sizeof(*live->slices);
    }
    status_clear(&status);
    if (!err) {
        sleep_for(MIN(live->order.slice_ns, POLL_NS));
        err = errno_unless(pread(fd, live->slices, count * sizeof(*live->slices), 0) >= 0);
    }
    return err ? err : (ssize_t)count;
}

static int conclude_trial(struct watch *watch, const struct live *live, size_t count,
                          struct live_result *result, struct error *error)
{
    const double *part_s = result->part_s;
    struct evidence evidence;
    const int err = watch_advance(watch, error);

    if (err)
        return err;
    if (!analyse(live, count, result))
        return fail(error, -ENODATA,
                    "too few requests reached %s to compare; start the workload first, or give "
                    "more --seconds",
                    watch->root);
    if (part_s[PART_CIPHER] + part_s[PART_FORMAT] + part_s[PART_METADATA] <= 0)
        return fail(
            error, -ENODATA,
            "no plain file was used in %s meanwhile, so there was nothing to try encryption "
            "on; for files that are encrypted already, use measfs stats or measfs cost",
            watch->root);
    evidence_gather(watch->window, &evidence);
    evidence.command_s = (double)sum_of(live, count).lasted_ns / NS_PER_S;
    result->modelled_cost = strstr(live->order.cipher, "gcm") ? verdict_surplus_cost(&evidence) : 0;
    result->slice_s = (double)live->order.slice_ns / NS_PER_S;
    return 0;
}

static int conduct(struct watch *watch, struct live *live, struct live_result *result,
                   struct error *error)
{
    const int fd = begin(watch, &live->order, error);
    const ssize_t count = fd < 0 ? 0 : follow(fd, live, result);

    if (fd < 0)
        return fd;
    close(fd);
    if (count == -EINTR)
        return fail(error, -EINTR, "interrupted; the trial on %s has ended", watch->root);
    if (count < 0)
        return fail_errno(error, (int)count, "the trial on %s failed", watch->root);
    return conclude_trial(watch, live, (size_t)count, result, error);
}

int live_trial(struct watch *watch, const char *cipher, double seconds, struct live_result *result,
               struct error *error)
{
    struct live *live = calloc(1, sizeof(*live));
    int err = live ? look(watch, error) : fail(error, -ENOMEM, "out of memory");

    *result = (struct live_result){0};
    if (live && !err) {
        live->is_watched = seconds <= 0;
        write_order(&live->order, watch->window, cipher, seconds > 0 ? seconds : MAX_WATCHED_S);
        err = conduct(watch, live, result, error);
    }
    free(live);
    return err;
}

int live_trial_publish(const struct watch *watch, const struct trial_outcome *outcome,
                       struct error *error)
{
    const int fd = open(watch_path(watch, CONTROL_TRIAL_NAME).text, O_WRONLY | O_CLOEXEC);
    const int err =
        close_after(fd, errno_unless(fd >= 0 && write(fd, outcome, sizeof(*outcome)) >= 0));

    return err ? fail_errno(error, err, "cannot put the result into the statistics of %s",
                            watch->root)
               : 0;
}
