/* measfs whatif. */
#include "base/log.h"
#include "cli/common/output.h"
#include "fs/client/watch.h"
#include "fs/format/content.h"
#include "prof/report/report.h"

#include <math.h>
#include <string.h>

static void print_throughput(const char *label, const struct finding *finding)
{
    const double per_second = 1 / fmax(finding->seconds, 1e-9);

    printf("%-10s %s/s, %s requests/s; cost of encryption: %s\n", label,
           format_bytes((uint64_t)fmin(finding->bytes * per_second, 1e18)).text,
           format_count((uint64_t)fmin(finding->requests * per_second, 1e18)).text,
           estimate_phrase(finding).text);
}

static int report(const struct evidence *evidence, const struct device_profile *device,
                  enum cipher_choice choice, const struct arguments *arguments)
{
    const char *cipher = arguments->flags[FLAG_CIPHER];
    const char *same_model = evidence_is_modelled(evidence) ? "device" : NULL;
    struct verdict measured, predicted;

    verdict_of_run(evidence, &measured);
    verdict_predict(evidence, device, choice, &predicted);
    if (cipher && predicted.mount.crypto == CRYPTO_UNUSED) {
        log_line(LOG_ERR,
                 "%s: the run opened, read and wrote no file, so there is nothing to encrypt",
                 arguments->operands[0]);
        return STATUS_FAILED;
    }
    if (arguments->flags[FLAG_JSON])
        return print_json(json_pack("{si sb s{ss sb} ss? so so}", "schema", 1, "predicted", true,
                                    "device", "name",
                                    arguments->flags[FLAG_DEVICE] ? device->name : "as run",
                                    "modelled", device || same_model, "cipher", cipher, "verdict",
                                    verdict_json(&predicted), "as_run", verdict_json(&measured)));
    printf("A prediction for %s%s%s%s, not a measurement.\n\n",
           device ? "the modelled " : "the same device", device ? device->name : "",
           cipher ? " with " : "", cipher ? cipher : "");
    print_verdict(&predicted, device ? device->name : same_model, stdout);
    if (predicted.mount.crypto == CRYPTO_UNUSED && !cipher)
        puts("To predict that from this run, add --cipher aes-256-gcm.");
    putchar('\n');
    print_throughput("as run", &measured.mount);
    print_throughput("predicted", &predicted.mount);
    return STATUS_OK;
}

/* `own_model` is filled if the run had a modelled device, and `*has_model` says so. */
static int load_run(const char *path, struct evidence *evidence, struct device_profile *own_model,
                    bool *has_model, struct error *error)
{
    json_t *root;
    int err = json_load_object(path, JSON_FILE_MAX_BYTES, &root, error);
    json_t *profile = json_object_get(json_object_get(root, "device"), "profile");

    if (err)
        return err;
    *has_model = profile;
    err = evidence_from_json(evidence, root, error);
    if (!err && profile)
        err = device_profile_from_json(own_model, profile, error);
    json_decref(root);
    return fail_in(error, err, "%s", path);
}

static int run(const struct arguments *arguments)
{
    const char *name = arguments->flags[FLAG_DEVICE], *cipher;
    enum cipher_choice choice = CIPHER_AS_RUN;
    struct device_profile device, own_model;
    bool has_model = false;
    struct evidence evidence = {0};
    struct control_path path;
    struct error error;
    int err;

    if (read_cipher(arguments, &cipher) != STATUS_OK)
        return STATUS_WRONG_CALL;
    if (arguments->flags[FLAG_CIPHER])
        choice = strcmp(cipher, gcm_format.name) == 0 ? CIPHER_GCM : CIPHER_XTS;
    else if (!name)
        return wrong_call(arguments->command, "give --device, --cipher or both");
    err = name ? device_profile_load(&device, name, &error) : 0;
    if (!err)
        err = find_snapshot(arguments->operands[0], arguments->flags[FLAG_CONTROL], &path, &error);
    if (!err)
        err = load_run(path.text, &evidence, &own_model, &has_model, &error);
    return err ? conclude(err, &error)
               : report(&evidence,
                        name        ? &device
                        : has_model ? &own_model
                                    : NULL,
                        choice, arguments);
}

const struct command whatif_command = {
    .name = "whatif",
    .operands = "STATS.json|MOUNT",
    .summary = "predict a run on another device or with the other cipher",
    .details = "Predicts the throughput, the bottleneck and the cost of encryption for the work\n"
               "that a mount has recorded, or that a copy of its stats.json holds, on the same\n"
               "CPU. With --cipher, a run on plain files is taken as if all were encrypted. This\n"
               "is an estimate: measfs cost and measfs trial measure.",
    .example = "measfs whatif /mnt --device nvme",
    .flags = TAKES(FLAG_DEVICE) | TAKES(FLAG_CIPHER) | TAKES(FLAG_CONTROL) | TAKES(FLAG_JSON),
    .run = run,
};
