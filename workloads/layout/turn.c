#include "workloads/layout/turn.h"

#include "base/clock.h"

#include <sys/param.h>

struct effort effort_plus(struct effort a, struct effort b)
{
    return (struct effort){a.seconds + b.seconds, a.work + b.work, a.bytes + b.bytes,
                           usage_plus(a.usage, b.usage, 1), disk_use_plus(a.disk, b.disk)};
}

void turn_add_pass(struct turn_record *turn, const struct job *job, const struct pass_outcome *pass,
                   struct usage usage, struct disk_use disk)
{
    const double bytes = (double)(pass->bytes + pass->lead_in_bytes);
    const double counted_work =
        job_amount(job, (double)(pass->operations + pass->lead_in_operations), bytes);
    /* A command with a score does not say how much it did. */
    const double estimated_work =
        pass->report.rate * (double)(pass->ns - pass->flush_ns) / NS_PER_S;
    /* Writes that come at a rate leave the device time for the flush, unless that takes longer. */
    const uint64_t ns =
        has_arrivals(&job->parameters) ? MAX(pass->ns - pass->flush_ns, pass->flush_ns) : pass->ns;

    turn->work.amount += job_amount(job, (double)pass->operations, (double)pass->bytes);
    turn->work.seconds += (double)ns / NS_PER_S;
    turn->flush_ns += pass->flush_ns;
    turn->operations += pass->operations;
    turn->effort =
        effort_plus(turn->effort, (struct effort){(double)(pass->lead_in_ns + pass->ns) / NS_PER_S,
                                                  counted_work > 0 ? counted_work : estimated_work,
                                                  bytes, usage, disk});
    turn->report = pass->report;
}

void tally_add(struct tally *tally, const struct turn_record *turn, bool follows_itself)
{
    const double rate = turn->report.rate;

    /* A turn that gave its own throughput weighs as much as any other, however long it ran. */
    batch_add(&tally->turns, rate > 0 ? (struct work){rate, 1} : turn->work, follows_itself);
    tally->count++;
    tally->bulk_mb_s += turn->report.bulk_mb_s;
    tally->seconds += turn->work.seconds;
    tally->effort = effort_plus(tally->effort, turn->effort);
    tally->rounding += turn->report.rounding;
    for (size_t i = 0; i < MAX_FIGURES; i++)
        tally->figures[i] += turn->report.figures[i];
}
