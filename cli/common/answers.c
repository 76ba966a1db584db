#include "cli/common/answers.h"

#include "prof/report/report.h"

#include <math.h>

static double rate_of(const struct track *track)
{
    const struct work work = batches_sum(track->batches, track->count).all;

    return work.amount / work.seconds;
}

bool answer_from_tracks(struct answer *answer, const struct track *side,
                        const struct track *baseline, bool was_watched)
{
    if (side->count < 2)
        return false;
    answer->baseline_rate = rate_of(baseline);
    answer->side_rate = rate_of(side);
    answer->paired = tracks_compare(side, baseline, was_watched);
    answer->pairs = side->rounds;
    return !isnan(answer->paired.cost);
}

enum exposure answer_exposure(const struct answer *answer)
{
    return exposure_between(answer->paired.ci95.low, answer->paired.ci95.high);
}

struct words answer_words(const struct answer *answer)
{
    return cost_words(answer->paired.cost, answer->paired.ci95);
}

void answer_print_note(const struct answer *answer)
{
    if (answer->paired.has_carry_over)
        print_wrapped(stdout, "Note:", 6, "%s, %s: %s", answer->label, answer->side,
                      carry_over_words(answer->paired.cost_alone).text);
}

json_t *answer_json(const struct answer *answer)
{
    const struct paired_cost *paired = &answer->paired;

    /* clang-format off */
    return json_pack("{ss ss ss ss sf s[ff] sI sf ss sf sf sb so? ss* so*}",
                     "workload", answer->workload,
                     "label", answer->label,
                     "baseline", answer->baseline,
                     "side", answer->side,
                     "cost", paired->cost,
                     "ci95", paired->ci95.low, paired->ci95.high,
                     "pairs", (json_int_t)answer->pairs,
                     "slice_s", answer->slice_s,
                     "unit", answer->unit,
                     "baseline_throughput", answer->baseline_rate,
                     "throughput", answer->side_rate,
                     "carry_over", paired->has_carry_over,
                     "cost_without_carry_over",
                         paired->has_carry_over ? json_real(paired->cost_alone) : NULL,
                     "crypto", answer->shares ? exposure_name(answer_exposure(answer)) : NULL,
                     "parts", answer->shares ? parts_json(answer->shares, paired->cost) : NULL);
    /* clang-format on */
}
