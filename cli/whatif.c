/* measfs whatif. */
#include "cli/common/output.h"
#include "cli/common/watch.h"
#include "fs/format/content.h"
#include "prof/report/report.h"

#include <math.h>
#include <string.h>

static void print_throughput(const char *label, const struct finding *finding)
{
    const double per_second = 1 / fmax(finding->seconds, 1e-9);

    printf("%-10s %s/s, %s requests/s; encryption: %s\n", label,
           format_bytes((uint64_t)fmin(finding->bytes * per_second, 1e18)).text,
           format_count((uint64_t)fmin(finding->requests * per_second, 1e18)).text,
           cost_phrase(finding).text);
}

static int report(const struct evidence *evidence, const struct device_profile *device,
                  enum cipher_choice choice, const struct arguments *arguments)
{
    const char *cipher = arguments->flags[FLAG_CIPHER];
    const char *same_model = evidence_is_modelled(evidence) ? "device" : NULL;
    struct verdict measured, predicted;

    verdict_of_run(evidence, &measured);
    verdict_predict(evidence, device, choice, &predicted);
    if (arguments->flags[FLAG_JSON])
        return print_json(json_pack("{si sb s{ss sb} ss? so so}", "schema", 1, "predicted", true,
                                    "device", "name", device ? device->name : "as run", "modelled",
                                    device || same_model, "cipher", cipher, "verdict",
                                    verdict_json(&predicted), "as_run", verdict_json(&measured)));
    printf("A prediction for %s%s%s%s, not a measurement.\n\n",
           device ? "the modelled " : "the same device", device ? device->name : "",
           cipher ? " with " : "", cipher ? cipher : "");
    print_verdict(&predicted, device ? device->name : same_model, stdout);
    putchar('\n');
    print_throughput("as run", &measured.mount);
    print_throughput("predicted", &predicted.mount);
    return STATUS_OK;
}

static int run(const struct arguments *arguments)
{
    const char *name = arguments->flags[FLAG_DEVICE], *cipher = arguments->flags[FLAG_CIPHER];
    enum cipher_choice choice = CIPHER_AS_RUN;
    struct device_profile device;
    struct evidence evidence = {0};
    struct control_path path;
    struct error error;
    int err;

    if (cipher && strcmp(cipher, gcm_format.name) == 0)
        choice = CIPHER_GCM;
    else if (cipher && strcmp(cipher, xts_format.name) == 0)
        choice = CIPHER_XTS;
    else if (cipher)
        return wrong_call(arguments->command, "--cipher is aes-256-gcm or aes-256-xts, not '%s'",
                          cipher);
    if (!name && !cipher)
        return wrong_call(arguments->command, "give --device, --cipher or both");
    err = name ? device_profile_load(&device, name, &error) : 0;
    if (!err)
        err = find_snapshot(arguments->operands[0], arguments->flags[FLAG_CONTROL], &path, &error);
    if (!err)
        err = evidence_load(&evidence, path.text, &error);
    return err ? conclude(err, &error)
               : report(&evidence, name ? &device : NULL, choice, arguments);
}

const struct command whatif_command = {
    .name = "whatif",
    .operands = "STATS.json|MOUNT",
    .summary = "predict a run on another device or with the other cipher",
    .details = "Predicts the throughput, the bottleneck and the cost of encryption for the work\n"
               "that a mount has recorded, or that a copy of its stats.json holds, on the same\n"
               "CPU.",
    .example = "measfs whatif /mnt --device nvme",
    .flags = TAKES(FLAG_DEVICE) | TAKES(FLAG_CIPHER) | TAKES(FLAG_CONTROL) | TAKES(FLAG_JSON),
    .run = run,
};
