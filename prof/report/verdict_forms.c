/* The names and figures of a verdict, which all outputs share. */
#include "prof/report/report.h"

#include <math.h>

static const struct {
    const char *key;
    const char *words;
} exposures[] = {
    [CRYPTO_UNUSED] = {"unused", "is nil"},
    [CRYPTO_INCONCLUSIVE] = {"inconclusive", "may or may not be hidden"},
    [CRYPTO_HIDDEN] = {"hidden", "is hidden"},
    [CRYPTO_PARTIAL] = {"partial", "is not fully hidden"},
    [CRYPTO_EXPOSED] = {"exposed", "is not hidden"},
};

const char *bottleneck_name(const struct finding *finding)
{
    return finding->bottleneck == BOTTLENECK_CALLER ? "caller"
                                                    : prof_layer_name(finding->bottleneck);
}

const char *exposure_name(enum exposure crypto)
{
    return exposures[crypto].key;
}

const char *exposure_words(enum exposure crypto)
{
    return exposures[crypto].words;
}

struct phrase reason_phrase(const double shares[COST_PARTS])
{
    static const char *const reasons[COST_PARTS] = {
        [PART_CIPHER] = "the cipher's work",
        [PART_FORMAT] = "the format's extra I/O",
        [PART_METADATA] = "the headers and keys of files",
    };
    const enum cost_part part = largest_share(shares);
    struct phrase phrase = {""};

    if (shares[part] > 0)
        snprintf(phrase.text, sizeof(phrase.text), ", mostly for %s", reasons[part]);
    return phrase;
}

bool finding_lacks_data(const struct finding *finding)
{
    return finding->crypto == CRYPTO_INCONCLUSIVE && finding->high - finding->low >= 1;
}

double cost_percent(const struct finding *finding)
{
    return finding->cost < EXPOSED_FROM ? floor(100 * finding->cost) : round(100 * finding->cost);
}

struct phrase estimate_phrase(const struct finding *finding)
{
    struct phrase phrase;

    if (finding->crypto == CRYPTO_UNUSED)
        return (struct phrase){"none"};
    if (finding_lacks_data(finding))
        return (struct phrase){"too little data"};
    snprintf(phrase.text, sizeof(phrase.text), "%.0f%% (%.0f to %.0f)", cost_percent(finding),
             floor(100 * finding->low), ceil(100 * finding->high));
    return phrase;
}

struct phrase measured_phrase(double cost, double low, double high)
{
    /* Whole points would hide a small cost, and on which side of a threshold it lies. */
    const int decimals = fabs(cost) < EXPOSED_FROM && high - low < EXPOSED_FROM;
    const double steps = decimals ? 1000 : 100, step = 100 / steps;
    struct phrase phrase;

    /* Adding 0 turns -0 into 0. */
    snprintf(phrase.text, sizeof(phrase.text), "%.*f%% (%.*f to %.*f)", decimals,
             round(steps * cost) * step + 0, decimals, floor(steps * low) * step + 0, decimals,
             ceil(steps * high) * step + 0);
    return phrase;
}

struct phrase cost_phrase(const struct finding *finding)
{
    struct phrase phrase;

    if (finding->crypto == CRYPTO_UNUSED)
        return (struct phrase){"measfs encrypted nothing"};
    if (finding_lacks_data(finding))
        return (struct phrase){"encryption's cost is not known yet: too little data"};
    snprintf(phrase.text, sizeof(phrase.text), "encryption's cost %s: an estimated %.32s",
             exposure_words(finding->crypto), estimate_phrase(finding).text);
    return phrase;
}

json_t *parts_json(const double shares[COST_PARTS], double cost)
{
    json_t *parts = json_object();

    for (enum cost_part part = 0; part < COST_PARTS; part++)
        parts = json_with(parts, cost_part_name(part), json_real(shares[part] * cost + 0));
    return parts;
}

static json_t *finding_json(const struct finding *finding)
{
    static const char *const regimes[REGIMES] = {"one_caller", "many_callers", "ahead_of_caller",
                                                 "device_saturated"};
    const double per_second = finding->seconds > 0 ? 1 / finding->seconds : 0;

    /* clang-format off */
    return json_pack("{ss sf s[ff] ss ss sf sf sf}",
                     "crypto", exposures[finding->crypto].key,
                     "cost", finding->cost,
                     "cost_range", finding->low, finding->high,
                     "regime", regimes[finding->regime],
                     "bottleneck", bottleneck_name(finding),
                     "device_busy", finding->device_busy,
                     "bytes_per_s", finding->bytes * per_second,
                     "ops_per_s", finding->requests * per_second);
    /* clang-format on */
}

json_t *verdict_json(const struct verdict *verdict)
{
    json_t *object = finding_json(&verdict->mount), *warnings = json_array();

    for (enum prof_flow flow = 0; flow < PROF_FLOWS; flow++)
        object = json_with(object, prof_flow_name(flow), finding_json(&verdict->flows[flow]));
    for (const char *const *warning = verdict->warnings; *warning; warning++)
        warnings = json_with_item(warnings, json_string(*warning));
    object = json_with(object, "parts", parts_json(verdict->mount.shares, verdict->mount.cost));
    object = json_with(object, "estimated", json_true());
    object = json_with(object, "baseline", json_string("plain"));
    return json_with(object, "warnings", warnings);
}
