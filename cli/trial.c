/* measfs trial. */
#include "workloads/trial/trial.h"
#include "base/clock.h"
#include "cli/common/output.h"
#include "fs/trial_interface.h"
#include "prof/report/report.h"
#include "workloads/report/words.h"
#include "workloads/results/analysis_json.h"

#include <math.h>

/* The modelled part may be off by this much of itself, either way. */
#define MODEL_DOUBT 0.5

/* The mean time that the daemon takes for a request, in nanoseconds. */
struct latency {
    double plain;
    double encrypted;
    struct interval added;
};

static struct latency latency_of(const struct live_rates *pace)
{
    const double plain = NS_PER_S / pace->plain;
    const struct interval ci95 = pace->paired.ci95;

    return (struct latency){
        plain,
        NS_PER_S / pace->encrypted,
        {plain * ci95.low / (1 - ci95.low), plain * ci95.high / fmax(1 - ci95.high, 1e-9)}};
}

static double both(double cost, double further_cost)
{
    return 1 - (1 - cost) * (1 - further_cost);
}

/* Adds the modelled part to the measured one, and splits the sum. */
static struct live_rates whole_answer(const struct live_result *result, double shares[COST_PARTS])
{
    const double *part_s = result->part_s, modelled = result->modelled_cost;
    const double all_s = part_s[PART_CIPHER] + part_s[PART_FORMAT] + part_s[PART_METADATA];
    const struct paired_cost measured = result->throughput.paired;
    const double modelled_share =
        modelled > 0 ? modelled / both(fmax(measured.cost, 0), modelled) : 0;
    struct live_rates answer = result->throughput;

    for (size_t part = 0; part < COST_PARTS; part++)
        shares[part] = part_s[part] / all_s * (1 - modelled_share);
    shares[PART_FORMAT] += modelled_share;
    answer.encrypted *= 1 - modelled;
    answer.paired.cost = both(measured.cost, modelled);
    answer.paired.cost_alone = both(measured.cost_alone, modelled);
    answer.paired.ci95 = (struct interval){both(measured.ci95.low, modelled * (1 - MODEL_DOUBT)),
                                           both(measured.ci95.high, modelled * (1 + MODEL_DOUBT))};
    return answer;
}

static struct words change_of_time(double ns)
{
    return words_of("%c%s", ns < 0 ? '-' : '+', format_ns((uint64_t)fmin(fabs(ns), 1e18)).text);
}

static void print_text(const struct live_result *result, const struct live_rates *answer,
                       const double *shares, const char *cipher, const struct prof_setup *setup)
{
    const enum exposure crypto =
        exposure_between(answer->paired.ci95.low, answer->paired.ci95.high);
    const struct latency latency = latency_of(&result->pace);

    print_wrapped(
        stdout, "", 0,
        "For this workload%s%s, the cost of %s %s: it would take %s of the throughput that plain "
        "files have in this mount%s.",
        setup->is_modelled ? " on the modelled " : "", setup->is_modelled ? setup->device.name : "",
        cipher, exposure_words(crypto), cost_words(answer->paired.cost, answer->paired.ci95).text,
        crypto == CRYPTO_HIDDEN || answer->paired.ci95.low <= 0 ? "" : reason_phrase(shares).text);
    printf("\n%-22s %10s %10s\n", "", "plain", "encrypted");
    printf("%-22s %10s %10s\n", "requests a second", figure_words(answer->plain).text,
           figure_words(answer->encrypted).text);
    printf("%-22s %10s %10s  %s (%s to %s)\n\n", "latency in the daemon",
           format_ns((uint64_t)latency.plain).text, format_ns((uint64_t)latency.encrypted).text,
           change_of_time(latency.encrypted - latency.plain).text,
           change_of_time(latency.added.low).text, change_of_time(latency.added.high).text);
    print_wrapped(stdout, "", 0,
                  "In one of each of %zu pairs of slices of %s, the daemon also did the work of "
                  "encryption on a copy. The intervals are at 95%%. A caller that does not wait on "
                  "the mount loses no throughput, and sees the cost as latency.",
                  result->pairs, format_ns((uint64_t)(result->slice_s * NS_PER_S)).text);
    if (result->modelled_cost >= 0.001)
        print_wrapped(
            stdout, "Note:", 6,
            "%.1f points of the cost are modelled, not measured: the device would have to "
            "move the bytes that the format adds.",
            100 * result->modelled_cost);
    if (answer->paired.has_carry_over)
        print_wrapped(stdout, "Note:", 6, "In this trial, %s",
                      carry_over_words(answer->paired.cost_alone).text);
}

static int report(const struct live_result *result, const char *cipher,
                  const struct prof_setup *setup, bool as_json)
{
    double shares[COST_PARTS];
    const struct live_rates answer = whole_answer(result, shares);
    const struct latency latency = latency_of(&result->pace);
    json_t *comparison;

    if (!as_json) {
        print_text(result, &answer, shares, cipher, setup);
        return STATUS_OK;
    }
    /* clang-format off */
    comparison = json_joined(
        json_pack("{ss ss ss ss ss sf sf sI sf sf s{sf sf sf s[ff]}}",
                  "workload", "live", "label", "live", "baseline", "plain", "side", "encrypted",
                  "unit", "requests/s", "baseline_throughput", answer.plain,
                  "throughput", answer.encrypted, "pairs", (json_int_t)result->pairs,
                  "slice_s", result->slice_s, "modelled_cost", result->modelled_cost,
                  "latency", "baseline_ns", latency.plain, "side_ns", latency.encrypted,
                      "added_ns", latency.encrypted - latency.plain,
                      "added_ci95_ns", latency.added.low, latency.added.high),
        paired_cost_json(&answer.paired,
                         exposure_name(exposure_between(answer.paired.ci95.low,
                                                        answer.paired.ci95.high)),
                         shares));
    /* clang-format on */
    return print_json(json_pack("{si ss so s[o]}", "schema", 1, "cipher", cipher, "device",
                                device_json(setup), "comparisons", comparison));
}

static int publish(const struct watch *watch, const struct live_result *result, const char *cipher,
                   struct error *error)
{
    double shares[COST_PARTS];
    const struct paired_cost paired = whole_answer(result, shares).paired;
    struct trial_outcome outcome = {.cost = paired.cost,
                                    .low = paired.ci95.low,
                                    .high = paired.ci95.high,
                                    .modelled_cost = result->modelled_cost};

    snprintf(outcome.cipher, sizeof(outcome.cipher), "%s", cipher);
    return live_trial_publish(watch, &outcome, error);
}

static int run(const struct arguments *arguments)
{
    struct live_result result = {0};
    struct watch watch;
    struct error error;
    const char *cipher;
    double seconds;
    int err, status = read_cipher(arguments, &cipher);

    if (status == STATUS_OK)
        status = read_seconds(arguments, TRIAL_MAX_SECONDS, &seconds);
    if (status != STATUS_OK)
        return status;
    stop_on_signals();
    err = watch_begin(&watch, arguments->operands[0], arguments->flags[FLAG_CONTROL], &error);
    if (!err)
        err = live_trial(&watch, cipher, seconds, &result, &error);
    status = err ? conclude(err, &error)
                 : report(&result, cipher, &watch.window->setup, arguments->flags[FLAG_JSON]);
    if (status == STATUS_OK)
        status = conclude(publish(&watch, &result, cipher, &error), &error);
    watch_end(&watch);
    return status;
}

const struct command trial_command = {
    .name = "trial",
    .operands = "MOUNT",
    .summary = "measure what encryption would cost the work that is running now",
    .details =
        "For a workload on plain files. In random slices of time, the daemon also does the\n"
        "cipher's work on a copy of each buffer, and the reads that the format would need,\n"
        "and throws both away. The slices are then compared. No file is changed and no key\n"
        "is made. The trial slows the workload by half of the cost while it lasts, which is\n"
        "4 to 20 seconds by default, and ends at once if this command does. The mount's\n"
        "statistics then lead with the result.",
    .example = "measfs trial /mnt --seconds 10",
    .flags = TAKES(FLAG_CIPHER) | TAKES(FLAG_SECONDS) | TAKES(FLAG_CONTROL) | TAKES(FLAG_JSON),
    .run = run,
};
