#include "workloads/experiment/estimate.h"

#include "base/log.h"

#include <math.h>

/* Rough costs of a run besides its turns: two mounts, and laying out its files. */
#define MOUNTING_S         0.25
#define LAYOUT_BYTES_PER_S 300e6

/* A side also warms up, and has lead-ins and a brief turn. */
#define TURNS_OVER_COUNTED 1.2

/* Nobody needs to be warned of a shorter wait, or of one that is little longer than was said. */
#define LONG_WAIT_S 20
#define MUCH_LONGER 1.5

/* 0 if it is not known. */
static double fixed_turn_s(const struct group *group, const struct headway *headway)
{
    const struct workload *workload = group->workload;

    if (headway->turn_s > 0)
        return headway->turn_s;
    return workload->stated_turn_s ? workload->stated_turn_s(group->context) : 0;
}

/* A size that measfs chooses is made to fit the time. */
static double layout_s_of(const struct plan *plan, const struct group *group)
{
    for (const struct group *earlier = plan->groups; earlier < group; earlier++)
        if (can_share_files(plan, earlier, group))
            return 0;
    return group->wanted_size ? 0 : (double)group->parameters.size / LAYOUT_BYTES_PER_S;
}

/* For one side, before the group has had a run. */
static double one_run_s(const struct plan *plan, const struct group *group,
                        const struct headway *headway)
{
    const double turn_s = fixed_turn_s(group, headway);
    const double set_up_s = fmax(headway->set_up_s, layout_s_of(plan, group));

    if (plan->budget.has_long_runs)
        return MOUNTING_S + set_up_s +
               (group->workload->has_fixed_work ? turn_s : TURNS_OVER_COUNTED * plan->budget.run_s);
    /* Other work is cut down to fit its time. New files get a turn that only warms up. */
    return set_up_s + (group->sides->works_in_place ? turn_s : 2 * turn_s);
}

struct estimate work_left(const struct experiment *experiment, const struct headway *headways,
                          bool at_most)
{
    static const struct headway none;
    const struct plan *plan = &experiment->plan;
    const struct budget *budget = &plan->budget;
    const size_t wanted = at_most ? budget->most_runs : budget->least_runs;
    struct estimate left = {0};

    for (size_t i = 0; !experiment->is_complete && i < plan->group_count; i++) {
        const struct group *group = &plan->groups[i];
        const size_t done = runs_of(experiment, group);
        const size_t runs = done < wanted ? (wanted - done) * group->side_count : 0;
        const struct headway *headway = headways ? &headways[i] : &none;
        const double run_s =
            headway->kept_runs ? headway->spent_s / (double)(headway->kept_runs * group->side_count)
                               : one_run_s(plan, group, headway);

        left.runs += runs;
        left.seconds += fmax((double)runs * run_s, budget->group_s - headway->spent_s);
        left.lacks_turns |=
            runs && group->workload->is_external && fixed_turn_s(group, headway) <= 0;
    }
    return left;
}

struct quantity format_roughly(double seconds)
{
    struct quantity rough;

    if (seconds < 100)
        snprintf(rough.text, sizeof(rough.text), "%.0f s", ceil(seconds));
    else if (seconds < 6000)
        snprintf(rough.text, sizeof(rough.text), "%.0f min", seconds / 60);
    else
        snprintf(rough.text, sizeof(rough.text), "%.1f h", seconds / 3600);
    return rough;
}

void print_estimate(const struct experiment *experiment, FILE *out)
{
    const struct estimate least = work_left(experiment, NULL, false);
    const struct estimate most = work_left(experiment, NULL, true);
    const bool counts_runs = experiment->plan.budget.has_long_runs;
    const size_t cells = experiment->plan.cell_count;

    fprintf(out, "%zu cell%s: %s%zu runs, an estimated %s", cells, cells == 1 ? "" : "s",
            counts_runs ? "" : "at least ", least.runs, format_roughly(least.seconds).text);
    if (counts_runs && most.runs > least.runs)
        fprintf(out, "; if the intervals stay wide, up to %zu runs and %s", most.runs,
                format_roughly(most.seconds).text);
    fputs(least.lacks_turns ? ". That leaves out the time of the command or job itself, which "
                              "only its first run will show.\n"
                            : ".\n",
          out);
}

void announce_length(struct campaign *campaign)
{
    const struct estimate left = work_left(campaign->experiment, campaign->headways, false);

    if (left.seconds < LONG_WAIT_S || left.seconds < MUCH_LONGER * campaign->announced_s)
        return;
    log_line(LOG_NOTICE, "this will take an estimated %s%s", format_roughly(left.seconds).text,
             left.lacks_turns ? ", or longer if the command or job is slow" : "");
    campaign->announced_s = left.seconds;
}
