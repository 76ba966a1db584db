#include "workloads/analysis/blind_spots.h"

#include <math.h>

/* A load that went to the disk moves at least its own bytes there. */
#define LEAST_SHARE_ON_DISK 0.25

/* A command that calls for less in one turn may have only loaded its libraries. */
#define LEAST_COMMAND_BYTES ((double)MIB)

/* A load that does not pause keeps a core or the disk busy all the time. */
#define LEAST_BUSY_SHARE 0.5

/* Even a machine with no idle time gives a load about this much of a core, if it asks for it. */
#define LEAST_CORE_ON_OFFER 0.25

/* Of the time on one core, and of the CPU time outside the kernel. */
#define COMPUTING_SHARE 0.8

/* A command whose p99 is this share of its run time has had a backlog. */
#define BACKLOG_SHARE 0.1

struct effort effort_of(const struct row *row)
{
    struct effort sum = {0};

    for (size_t i = 0; i < row->cell->run_count; i++)
        sum = effort_plus(sum, row->cell->runs[i]->effort);
    return sum;
}

static double called_bytes_of(const struct row *row)
{
    double bytes = 0, turns = 0;

    for (size_t i = 0; i < row->cell->run_count; i++) {
        const struct run *run = row->cell->runs[i];

        bytes += (double)run->rounds * run->work.called_bytes;
        turns += (double)run->rounds;
    }
    return bytes >= turns * LEAST_COMMAND_BYTES ? bytes : 0;
}

bool stayed_in_memory(const struct row *row)
{
    const struct workload *workload = row->group->workload;
    const struct effort effort = effort_of(row);
    const double moved = workload->is_command ? called_bytes_of(row) : effort.bytes;
    /* What the disk writes beside a reader is somebody else's. */
    const double on_disk = effort.disk.read_bytes +
                           (workload->flushing == FLUSH_NOTHING ? 0 : effort.disk.written_bytes);

    if (!effort.disk.is_known || (workload->is_external && moved <= 0))
        return false;
    return on_disk <= LEAST_SHARE_ON_DISK * moved;
}

/* With an estimate of the time in which it waited for a core, since that is no pause. */
static double runnable_s_of(const struct effort *effort)
{
    const double on_offer = 1 - effort->usage.crowded_s / effort->seconds;

    return effort->usage.load_cpu_s / fmax(on_offer, LEAST_CORE_ON_OFFER);
}

/* The built-in loads never pause. */
bool was_mostly_idle(const struct row *row)
{
    const struct effort effort = effort_of(row);
    /* fio sleeps for a while before and after its job. */
    const double seconds = fmin(effort.seconds, effort.work / row->throughput);
    double requests_s = 0;

    if (!row->group->workload->is_external || effort.seconds <= 0 ||
        runnable_s_of(&effort) + effort.disk.busy_s >= LEAST_BUSY_SHARE * seconds)
        return false;
    /* Storage that cannot be watched may have been busy, unless the load timed its requests. */
    if (row->group->workload->is_command)
        return effort.disk.is_known;
    for (size_t i = 0; i < row->cell->run_count; i++)
        requests_s += (double)row->cell->runs[i]->latency.sum_ns / 1e9;
    return requests_s < LEAST_BUSY_SHARE * seconds;
}

bool fell_behind(const struct row *row)
{
    const struct parameters *set = &row->group->parameters;
    double seconds = 0, operations = 0, turns = 0;

    if (!set->rate || set->objective_ns || !row->cell->run_count)
        return false;
    for (size_t i = 0; i < row->cell->run_count; i++) {
        seconds += row->cell->runs[i]->seconds;
        operations += (double)row->cell->runs[i]->latency.count;
        turns += (double)row->cell->runs[i]->rounds;
    }
    /* A command's score need not be in operations, so it proves nothing by itself. */
    if (row->group->workload->is_command)
        return row->cell->runs[0]->latency.count == 0 &&
               !keeps_up(row->throughput * seconds, seconds, (double)set->rate) &&
               row->measures[MEASURE_P99] / 1e9 > BACKLOG_SHARE * seconds / turns;
    return !keeps_up(operations, seconds, (double)set->rate);
}

static bool was_computing(const struct row *row)
{
    const struct effort effort = effort_of(row);

    return effort.disk.busy_s < LEAST_BUSY_SHARE * effort.seconds &&
           effort.usage.load_cpu_s > COMPUTING_SHARE * effort.seconds &&
           effort.usage.own_code_s > COMPUTING_SHARE * effort.usage.load_cpu_s;
}

/* The loop device has a clear cost of its own, and the scheme on it shows none. */
static bool is_behind_slow_loop(const struct comparison *comparison)
{
    const struct row *image = comparison->baseline;

    return image->side->role == SIDE_IMAGE && image->comparison_count &&
           image->comparisons->judged.ci95.low >= EXPOSED_FROM &&
           comparison->judged.ci95.low <= 0 && comparison->judged.cost < HIDDEN_BELOW;
}

enum blind_spot blind_spot_of(const struct comparison *comparison)
{
    const struct row *baseline = comparison->baseline;
    const struct table *table = baseline->table;

    if (table->is_paced && !is_latency(table->yardstick))
        return BLIND_SPOT_OWN_PACE;
    if (fell_behind(baseline))
        return BLIND_SPOT_OVERLOAD;
    /* Two commands are compared for whatever they do, which need not be I/O. */
    if (*comparison->row->side->command)
        return BLIND_SPOT_NONE;
    if (was_computing(baseline))
        return BLIND_SPOT_OWN_WORK;
    if (!table->group->target.is_memory && stayed_in_memory(baseline) &&
        (stayed_in_memory(comparison->row) || !effort_of(comparison->row).disk.is_known))
        return BLIND_SPOT_MEMORY;
    return is_behind_slow_loop(comparison) ? BLIND_SPOT_LOOP : BLIND_SPOT_NONE;
}
