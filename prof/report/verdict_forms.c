/* A verdict for people and for programs. */
#include "prof/report/report.h"

#include <math.h>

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

static const char *const bottlenecks[PROF_LAYERS] = {
    [BOTTLENECK_CALLER] = "the caller",
    [PROF_FUSE] = "the FUSE transport",
    [PROF_CRYPTO] = "the cipher",
    [PROF_BACKING] = "CPU work in the backing filesystem",
    [PROF_DAEMON] = "the daemon's own work",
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

static void print_headline(const struct finding *mount, FILE *out)
{
    if (mount->crypto == CRYPTO_UNUSED)
        fputs("Encryption is UNUSED: no request has needed it.\n", out);
    else if (finding_lacks_data(mount))
        fputs("Encryption's cost is INCONCLUSIVE: there is too little data.\n", out);
    else
        fprintf(out,
                "Encryption%s is %s: an estimated %s of the throughput of plain files in measfs.\n",
                mount->crypto == CRYPTO_INCONCLUSIVE ? "'s cost" : "",
                exposures[mount->crypto].word, percentages(mount).text);
}

static void print_parts(const struct finding *mount, FILE *out)
{
    /* Like the headline, the parts of a small cost are rounded down. */
    const double points = floor(1000 * mount->cost) / 10;

    fprintf(out,
            "Of that, %.1f points are the cipher, %.1f the format's extra I/O, and %.1f headers "
            "and keys.\n",
            points * mount->shares[PART_CIPHER], points * mount->shares[PART_FORMAT],
            points * mount->shares[PART_METADATA]);
}

/* An estimate is no measurement, so this names the command that makes one. */
static void print_advice(const struct finding *mount, FILE *out)
{
    if (mount->crypto == CRYPTO_UNUSED)
        fputs("To measure what it would cost while this work runs: measfs trial MOUNT\n", out);
    else if (mount->crypto == CRYPTO_INCONCLUSIVE)
        fputs("The range is too wide to decide. To measure the cost: measfs cost DIRECTORY -- "
              "COMMAND\n",
              out);
    else
        fputs("This leaves out what FUSE itself costs. To measure both: measfs cost DIRECTORY\n",
              out);
}

static void print_bottleneck(const struct finding *mount, const char *model, FILE *out)
{
    char where[128] = "In this run";

    if (model)
        snprintf(where, sizeof(where), "On the modelled %s,", model);
    if (mount->bottleneck == PROF_BACKING && mount->waits_for_device)
        print_wrapped(out, "", 0, "%s the backing device is the bottleneck, %s %.0f%% of the time.",
                      where, model ? "busy" : "waited for", 100 * mount->device_busy);
    else
        print_wrapped(out, "", 0, "%s %s is the bottleneck.", where,
                      bottlenecks[mount->bottleneck]);
}

void print_verdict(const struct verdict *verdict, const char *model, FILE *out)
{
    const struct finding *other = &verdict->flows[FLOW_OTHER];

    print_headline(&verdict->mount, out);
    if (verdict->mount.crypto != CRYPTO_UNUSED && !finding_lacks_data(&verdict->mount))
        print_parts(&verdict->mount, out);
    if (verdict->mount.requests > 0 && !finding_lacks_data(&verdict->mount))
        print_bottleneck(&verdict->mount, model, out);
    for (enum prof_flow flow = FLOW_READ; flow <= FLOW_WRITE; flow++) {
        const struct finding *finding = &verdict->flows[flow];

        if (finding->bytes > 0 && finding->seconds > 0)
            fprintf(out, "  %-9s %s, at %s/s; bottleneck: %s\n",
                    flow == FLOW_READ ? "reads:" : "writes:", cost_phrase(finding).text,
                    format_bytes((uint64_t)fmin(finding->bytes / finding->seconds, 1e18)).text,
                    bottleneck_name(finding));
    }
    if (other->crypto != CRYPTO_UNUSED && other->seconds > 0)
        fprintf(out, "  metadata: %s, at %.0f requests/s; bottleneck: %s\n",
                cost_phrase(other).text, other->requests / other->seconds, bottleneck_name(other));
    if (verdict->mount.requests > 0)
        print_advice(&verdict->mount, out);
    for (const char *const *warning = verdict->warnings; *warning; warning++)
        print_wrapped(out, "Warning:", 9, "%s", *warning);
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
    const double per_second = finding->seconds > 0 ? 1 / finding->seconds : 0;

    /* clang-format off */
    return json_pack("{ss sf s[ff] ss sf sf sf}",
                     "crypto", exposures[finding->crypto].key,
                     "cost", finding->cost,
                     "cost_range", finding->low, finding->high,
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
