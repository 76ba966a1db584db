/* measfs cost. */
#include "cli/common/measure.h"
#include "cli/common/output.h"
#include "workloads/plan/lineup.h"
#include "workloads/scheme/folder.h"

#include <string.h>

static bool asks_for_own_disk(const struct arguments *arguments)
{
    for (size_t i = 0; i < arguments->given_count; i++)
        if (arguments->given[i].flag == FLAG_DEVICE &&
            draft_lists(arguments->given[i].value, DEVICE_HERE))
            return true;
    return false;
}

/* The directory is the disk that is measured or, for measfs's own cipher on a model, its store. */
static void draft_place(struct draft *draft, const struct arguments *arguments, struct pool *pool)
{
    const char *directory = arguments->operands[0];

    if (!arguments->flags[FLAG_DEVICE])
        draft_set(draft, "targets", pool_text(pool, "this disk=%s", directory));
    else if (asks_for_own_disk(arguments))
        draft_set(draft, "targets", pool_text(pool, DEVICE_HERE "=%s", directory));
    else if (!arguments->flags[FLAG_WITH])
        draft_set(draft, "scratch", directory);
}

static int begin(struct draft *draft, const struct arguments *arguments, struct pool *pool)
{
    const char *directory = arguments->operands[0];
    const char *cipher;
    size_t ciphers = 0;
    struct error error;

    for (size_t i = 0; i < arguments->given_count; i++)
        ciphers += arguments->given[i].flag == FLAG_CIPHER;
    if (ciphers > 1)
        return wrong_call(arguments->command, "give --cipher once; measfs bench compares several");
    if (arguments->operand_count - arguments->command_word_count != 1)
        return wrong_call(arguments->command, "give one directory, and any command after --");
    if (arguments->flags[FLAG_WITH] && ciphers)
        return wrong_call(arguments->command,
                          "--with takes the place of --cipher; list gcm or xts there");
    if (read_cipher(arguments, &cipher) != STATUS_OK)
        return STATUS_WRONG_CALL;
    if (resolve_directory(&directory, pool, &error) != 0)
        return conclude(-EINVAL, &error);
    draft_place(draft, arguments, pool);
    /* Not "direct", which most schemes cannot give. */
    if (arguments->flags[FLAG_WITH])
        return draft_short_runs(draft, arguments, "cold", pool);
    draft_set(draft, "ciphers", cipher);
    draft_set(draft, "variants", "plain,encrypted,native");
    draft_override(draft, "baselines", (struct texts){2, (const char *[]){"plain", "native"}});
    return draft_short_runs(draft, arguments, takes_direct_io(directory) ? "direct" : "cold", pool);
}

static int run(const struct arguments *arguments)
{
    return measure(arguments, NULL, begin);
}

const struct command cost_command = {
    .name = "cost",
    .operands = "DIRECTORY [-- COMMAND...]",
    .summary = "measure what encryption costs on a disk, and which scheme costs least",
    .details =
        "Runs the same work in scratch folders of DIRECTORY, which take turns, and\n"
        "removes them. measfs bench --help lists the workloads.\n\n"
        "With --with, it sets up each scheme under a throw-away key, and ranks them by what\n"
        "they lose against the unencrypted disk. Four take under three minutes. A scheme\n"
        "that needs root or a missing program is skipped. luks takes settings after a colon:\n"
        "sector=BYTES, no-workqueues, no-read-workqueue, no-write-workqueue, same-cpu-crypt,\n"
        "submit-from-crypt-cpus, cipher=NAME and key-size=BITS. luks:tune tries the usual\n"
        "ones and prints the options of the best.\n\n"
        "Without it, the sides are the directory itself, plain files in measfs and encrypted\n"
        "ones. That needs no root, takes a minute and a half and bypasses the page cache.\n\n"
        "COMMAND runs again and again in new, empty folders, which --prepare can fill. If it\n"
        "runs for a fixed time, give --score.\n\n"
        "--device takes a list, in which 'here' is the disk of DIRECTORY. Without that and\n"
        "without --with, DIRECTORY holds the models' data and should be in "
        "memory.\n\n" TERMS_OF_A_REPORT,
    .example = "measfs cost /data --with all --out report",
    .flags = TAKES_PLAN_FLAGS | TAKES(FLAG_CIPHER) | TAKES(FLAG_CRYPTO) | TAKES(FLAG_WITH),
    .run = run,
};
