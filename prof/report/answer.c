/* The sentences that the statistics begin with. They are for a reader who knows none of our terms.
 */
#include "base/text.h"
#include "prof/report/report.h"

#include <math.h>
#include <time.h>

static bool is_estimated(const struct finding *finding)
{
    return finding->crypto != CRYPTO_UNUSED && !finding_lacks_data(finding);
}

static struct phrase pace_phrase(const struct finding *mount, const char *model)
{
    static const char *const others[PROF_LAYERS] = {
        [BOTTLENECK_CALLER] = "The programs' own work sets the pace.",
        [PROF_FUSE] = "The trips through FUSE set the pace.",
        [PROF_CRYPTO] = "The cipher sets the pace.",
        [PROF_BACKING] = "CPU work in the filesystem below sets the pace.",
        [PROF_DAEMON] = "The measfs daemon's own work sets the pace.",
    };
    struct phrase phrase;

    if (mount->bottleneck != PROF_BACKING || !mount->waits_for_device)
        snprintf(phrase.text, sizeof(phrase.text), "%s", others[mount->bottleneck]);
    else
        snprintf(phrase.text, sizeof(phrase.text),
                 "The %s sets the pace, and is %s %.0f%% of the time.",
                 model ? "modelled device" : "storage below", model ? "busy" : "waited for",
                 100 * mount->device_busy);
    return phrase;
}

static void print_estimate(const struct finding *mount, const char *model, FILE *out)
{
    if (finding_lacks_data(mount)) {
        print_on_screen(out, "",
                        "Encryption's cost is not known yet, because there is too little data.");
        return;
    }
    print_on_screen(
        out, "",
        "Encryption's cost %s%s%s: it takes an estimated %s of the throughput that this "
        "work would have on plain files in measfs%s. %s",
        exposure_words(mount->crypto), model ? " on the modelled " : "", model ? model : "",
        estimate_phrase(mount).text,
        mount->crypto == CRYPTO_HIDDEN ? "" : reason_phrase(mount->shares).text,
        pace_phrase(mount, model).text);
}

static void print_warnings(const struct verdict *verdict, FILE *out)
{
    for (const char *const *warning = verdict->warnings; *warning; warning++)
        print_on_screen(out, "Note: ", "%s", *warning);
}

void print_verdict(const struct verdict *verdict, const char *model, FILE *out)
{
    if (verdict->mount.crypto == CRYPTO_UNUSED)
        print_on_screen(out, "", "This work uses no encryption. %s",
                        pace_phrase(&verdict->mount, model).text);
    else
        print_estimate(&verdict->mount, model, out);
    print_warnings(verdict, out);
}

static void print_trial(const struct trial_outcome *trial, const char *model, FILE *out)
{
    const time_t ended = (time_t)trial->ended_at;
    char when[64] = "", modelled[64] = "";
    struct tm local;

    if (localtime_r(&ended, &local))
        strftime(when, sizeof(when), "%F %T %Z", &local);
    if (trial->modelled_cost >= 0.001)
        snprintf(modelled, sizeof(modelled), " %.1f points of that are modelled.",
                 100 * trial->modelled_cost);
    print_on_screen(
        out, "",
        "Encryption's cost %s%s%s: a trial at %s added the work of %s to requests on plain "
        "files, and measured that it takes %s of their throughput.%s",
        exposure_words(exposure_between(trial->low, trial->high)), model ? " on the modelled " : "",
        model ? model : "", when, trial->cipher,
        measured_phrase(trial->cost, trial->low, trial->high).text, modelled);
}

static bool is_encrypted_below(const struct prof_snapshot *snapshot)
{
    const struct stack *stack = &snapshot->below.stack;

    return !snapshot->setup.is_modelled &&
           (stack_has_role(stack, ROLE_DM_CRYPT) || stack_has_role(stack, ROLE_FSCRYPT));
}

/* `lead` begins the sentence, and the scheme's name follows it. */
static void print_encryption_below(const struct prof_snapshot *snapshot, const char *lead,
                                   FILE *out)
{
    const struct backing_split split = backing_split_of(snapshot);
    struct prof_op_stats all;

    prof_sum_flow(snapshot, PROF_FLOWS, &all);
    if (!stack_has_role(&snapshot->below.stack, ROLE_DM_CRYPT))
        print_on_screen(
            out, "",
            "%s fscrypt, whose time cannot be told from that of the filesystem and its disk.",
            lead);
    else if (split.part_s[IN_DM_CRYPT] + split.part_s[IN_DEVICE] <= 0)
        print_on_screen(out, "", "%s dm-crypt, in which no request has been seen to wait.", lead);
    else if (!split.is_known[IN_DM_CRYPT])
        print_on_screen(out, "",
                        "%s dm-crypt, whose time the kernel has counted as the device's, as it may "
                        "with its work queues off.",
                        lead);
    else
        print_on_screen(
            out, "",
            "%s dm-crypt, which takes an estimated %.0f%% of the waiting for storage, and "
            "%.0f%% of all the requests' time.",
            lead, 100 * dm_crypt_share_of_waiting(&split),
            100 * prof_share(&all, PROF_BACKING) * split.part_s[IN_DM_CRYPT] / split.total_s);
}

/* Nobody asked, so it takes a slow device that hides the cost, and a prediction that is decided. */
static void print_prediction(const struct evidence *evidence, const struct finding *mount,
                             FILE *out)
{
    struct device_profile device;
    struct verdict predicted;
    struct error ignored;

    if (!is_estimated(mount) || mount->crypto == CRYPTO_EXPOSED ||
        mount->bottleneck != PROF_BACKING || !mount->waits_for_device ||
        device_profile_load(&device, "nvme", &ignored) != 0)
        return;
    verdict_predict(evidence, &device, CIPHER_AS_RUN, &predicted);
    if (predicted.mount.crypto == CRYPTO_EXPOSED || predicted.mount.crypto == CRYPTO_HIDDEN)
        print_on_screen(out, "",
                        "On an NVMe drive, a model predicts that the cost would %s, at %s.",
                        predicted.mount.crypto == CRYPTO_HIDDEN ? "be hidden" : "not be hidden",
                        estimate_phrase(&predicted.mount).text);
}

/* An estimate is no measurement, so most of these name the command that makes one. */
static const char *next_step(const struct prof_snapshot *snapshot, const struct finding *mount)
{
    const struct trial_outcome *trial = &snapshot->trial;
    const enum exposure crypto =
        trial->ended_at ? exposure_between(trial->low, trial->high) : mount->crypto;

    if (!snapshot->enabled && mount->requests <= 0)
        return "Turn profiling on with: echo profile on > MOUNT/.measfs/control";
    if (!trial->ended_at && (mount->requests <= 0 || finding_lacks_data(mount)))
        return "Let your programs work in the mount for some seconds, and look again.";
    if (crypto == CRYPTO_UNUSED && is_encrypted_below(snapshot))
        return "To measure what that costs in throughput, and what would cost less, use a "
               "directory on an unencrypted part of the disk: measfs cost DIRECTORY --with all";
    if (crypto == CRYPTO_UNUSED)
        return "To measure what it would cost while this work runs: measfs trial MOUNT";
    if (crypto == CRYPTO_INCONCLUSIVE)
        return trial->ended_at ? "A longer trial can decide it: measfs trial MOUNT --seconds 60"
                               : "A measurement can decide it: measfs cost DIRECTORY -- COMMAND";
    if (crypto == CRYPTO_HIDDEN)
        return "Encrypting this work here needs no tuning. To measure what measfs itself costs "
               "against the bare disk: measfs cost DIRECTORY";
    return "To look for encryption that would cost your program less on your disk: measfs cost "
           "DIRECTORY --with all -- COMMAND";
}

void print_answer(const struct prof_snapshot *snapshot, FILE *out)
{
    const char *model = snapshot->setup.is_modelled ? snapshot->setup.device.name : NULL;
    const bool has_trial = snapshot->trial.ended_at;
    struct evidence evidence;
    struct verdict verdict;
    const struct finding *mount = &verdict.mount;

    evidence_gather(snapshot, &evidence);
    verdict_of_run(&evidence, &verdict);
    if (has_trial)
        print_trial(&snapshot->trial, model, out);
    if (has_trial && is_estimated(mount))
        print_on_screen(out, "",
                        "For the files that are encrypted now, the cost is an estimated %s.",
                        estimate_phrase(mount).text);
    else if (!has_trial && mount->crypto != CRYPTO_UNUSED)
        print_estimate(mount, model, out);
    if (is_encrypted_below(snapshot))
        print_encryption_below(
            snapshot,
            has_trial || mount->crypto != CRYPTO_UNUSED
                ? "Below measfs, the data is also encrypted by"
                : "Encryption's cost lies below measfs, which has encrypted nothing. It is in",
            out);
    else if (!has_trial && mount->crypto == CRYPTO_UNUSED)
        print_on_screen(out, "", "Encryption has cost nothing, because no request has used it.%s%s",
                        mount->requests > 0 ? " " : "",
                        mount->requests > 0 ? pace_phrase(mount, model).text : "");
    if (!has_trial)
        print_prediction(&evidence, mount, out);
    print_on_screen(out, "Next: ", "%s", next_step(snapshot, mount));
    print_warnings(&verdict, out);
}
