/* A verdict for people and for programs. */
#include "base/units.h"
#include "prof/report/report.h"

#include <math.h>
#include <string.h>

static const struct {
    const char *key;
    const char *word;
} exposures[] = {
    [CRYPTO_UNUSED] = {"unused", "UNUSED"},
    [CRYPTO_INCONCLUSIVE] = {"inconclusive", "INCONCLUSIVE"},
    [CRYPTO_HIDDEN] = {"hidden", "HIDDEN"},
    [CRYPTO_PARTIAL] = {"partial", "PARTLY EXPOSED"},
    [CRYPTO_EXPOSED] = {"exposed", "EXPOSED"},
};

const char *exposure_name(enum exposure crypto)
{
    return exposures[crypto].key;
}

bool finding_lacks_data(const struct finding *finding)
{
    return finding->crypto == CRYPTO_INCONCLUSIVE && finding->high - finding->low >= 1;
}

double cost_percent(const struct finding *finding)
{
    return finding->cost < EXPOSED_FROM ? floor(100 * finding->cost) : round(100 * finding->cost);
}

/* The range is rounded outwards. */
static struct phrase percentages(const struct finding *finding)
{
    struct phrase phrase;

    snprintf(phrase.text, sizeof(phrase.text), "%.0f%% (%.0f-%.0f%%)", cost_percent(finding),
             floor(100 * finding->low), ceil(100 * finding->high));
    return phrase;
}

struct phrase cost_phrase(const struct finding *finding)
{
    struct phrase phrase;

    if (finding->crypto == CRYPTO_UNUSED)
        return (struct phrase){"UNUSED"};
    snprintf(phrase.text, sizeof(phrase.text), "%s, %s", exposures[finding->crypto].word,
             finding_lacks_data(finding) ? "too little data" : percentages(finding).text);
    return phrase;
}

static struct phrase bottleneck_phrase(const struct finding *finding, bool is_modelled)
{
    struct phrase phrase = {"the daemon's own work is the bottleneck"};

    if (strcmp(finding->bottleneck, "backing") == 0 && finding->waits_for_device)
        snprintf(phrase.text, sizeof(phrase.text),
                 "the backing device is the bottleneck, %s %.0f%% of the time",
                 is_modelled ? "busy" : "waited for", 100 * finding->device_busy);
    else if (strcmp(finding->bottleneck, "backing") == 0)
        phrase = (struct phrase){"CPU work in the backing filesystem is the bottleneck"};
    else if (strcmp(finding->bottleneck, "fuse") == 0)
        phrase = (struct phrase){"the FUSE transport is the bottleneck"};
    else if (strcmp(finding->bottleneck, "daemon") != 0)
        snprintf(phrase.text, sizeof(phrase.text), "the %s is the bottleneck",
                 strcmp(finding->bottleneck, "crypto") == 0 ? "cipher" : "caller");
    return phrase;
}

static void print_headline(const struct finding *mount, const char *model, FILE *out)
{
    char line[512], opening[256];

    if (mount->crypto == CRYPTO_UNUSED)
        snprintf(opening, sizeof(opening), "Encryption is UNUSED: no request has needed it.");
    else if (finding_lacks_data(mount))
        snprintf(opening, sizeof(opening),
                 "Encryption's cost is INCONCLUSIVE: there is too little data.");
    else
        snprintf(opening, sizeof(opening),
                 "Encryption%s is %s: it costs an estimated %s of throughput.",
                 mount->crypto == CRYPTO_INCONCLUSIVE ? "'s cost" : "",
                 exposures[mount->crypto].word, percentages(mount).text);
    print_wrapped(out, "", 0, opening);
    if (mount->requests == 0 || finding_lacks_data(mount))
        return;
    snprintf(line, sizeof(line), "%s%s%s%s.", model ? "On the modelled " : "In this run ",
             model ? model : "", model ? ", " : "", bottleneck_phrase(mount, model).text);
    print_wrapped(out, "", 0, line);
}

void print_verdict(const struct verdict *verdict, const char *model, FILE *out)
{
    print_headline(&verdict->mount, model, out);
    for (enum prof_flow flow = FLOW_READ; flow <= FLOW_WRITE; flow++) {
        const struct finding *finding = &verdict->flows[flow];

        if (finding->bytes > 0 && finding->seconds > 0)
            fprintf(out, "  %-7s %s, at %s/s; bottleneck: %s\n",
                    flow == FLOW_READ ? "reads:" : "writes:", cost_phrase(finding).text,
                    format_bytes((uint64_t)fmin(finding->bytes / finding->seconds, 1e18)).text,
                    finding->bottleneck);
    }
    for (const char *const *warning = verdict->warnings; *warning; warning++)
        print_wrapped(out, "Warning:", 9, *warning);
}

static json_t *finding_json(const struct finding *finding)
{
    const double per_second = finding->seconds > 0 ? 1 / finding->seconds : 0;

    /* clang-format off */
    return json_pack("{ss sf s[ff] ss sf sf sf}",
                     "crypto", exposures[finding->crypto].key,
                     "cost", finding->cost,
                     "cost_range", finding->low, finding->high,
                     "bottleneck", finding->bottleneck,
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
    return json_with(object, "warnings", warnings);
}
