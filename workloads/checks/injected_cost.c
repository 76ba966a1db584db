/*
 * Runs the paired engine on two sides whose difference is known exactly, on any machine: both make
 * random reads, and the second makes a share of them without counting them.
 *
 * usage: injected_cost DIRECTORY COST SECONDS SEED
 *
 * It prints the measured cost and the ends of its interval.
 */
#include "base/text.h"
#include "workloads/load/worker.h"
#include "workloads/paired/engine.h"

#include <math.h>

struct reader {
    int fd;
    double owed; /* uncounted reads */
};

static int64_t read_and_waste(struct worker *worker, void *context, uint64_t number)
{
    const double cost = *(const double *)worker->job->context;
    struct reader *reader = context;
    int64_t result = 0;
    const double owed = reader->owed + 1 / (1 - cost);
    const unsigned reads = (unsigned)owed;

    reader->owed = owed - reads;
    for (unsigned i = 0; result >= 0 && i < reads; i++)
        result = worker_read(worker, reader->fd, 0,
                             worker_pick(worker, worker->blocks) * worker->block, worker->block);
    return result;
}

static int run(struct worker *worker)
{
    struct reader reader = {worker_open(worker, 0, O_RDONLY), 0};

    return reader.fd < 0
               ? reader.fd
               : close_after(reader.fd, worker_repeat(worker, read_and_waste, &reader, UINT64_MAX));
}

int main(int argc, char **argv)
{
    static struct side sides[2];
    struct workload workload = *workload_named("rand-read");
    struct match match = {.sides = sides, .count = 2, .min_rounds = 6};
    double costs[2] = {0};
    struct paired_cost found;
    struct error error;
    uint64_t seed;
    int err;

    if (argc != 5 || !text_to_real(argv[2], 0, 0.9, &costs[1]) ||
        !text_to_real(argv[3], 0.05, 1000, &match.seconds) ||
        !text_to_number(argv[4], 0, UINT64_MAX, &seed)) {
        fputs("usage: injected_cost DIRECTORY COST SECONDS SEED\n", stderr);
        return 2;
    }
    workload.run = run;
    for (size_t i = 0; i < 2; i++)
        sides[i] =
            (struct side){.name = i ? "slowed" : "baseline",
                          .job = {.workload = &workload,
                                  .parameters = {.size = 8 * MIB, .sync = "", .cache = "direct"},
                                  .is_direct = true,
                                  .seed = seed,
                                  .context = &costs[i]},
                          .place = argv[1],
                          .cipher = "",
                          .device = "",
                          .more_options = ""};
    err = match_set_up(&match, &error);
    if (!err)
        err = match_play(&match, &error);
    match_tear_down(&match);
    if (err) {
        fprintf(stderr, "%s\n", error.text);
        return 1;
    }
    found = tracks_compare(&sides[1].track, &sides[0].track, false);
    printf("%g %g %g\n", found.cost, found.ci95.low, found.ci95.high);
    return 0;
}
