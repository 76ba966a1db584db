/* measfs cost. */
#include "cli/common/measure.h"
#include "workloads/report/publish.h"
#include "workloads/scheme/folder.h"

static int draft(struct plan *plan, const struct arguments *arguments, struct pool *pool)
{
    const char *directory = arguments->operands[0], *device = arguments->flags[FLAG_DEVICE];
    const char *cipher;
    size_t ciphers = 0;

    for (size_t i = 0; i < arguments->given_count; i++)
        ciphers += arguments->given[i].flag == FLAG_CIPHER;
    if (ciphers > 1)
        return wrong_call(arguments->command, "give --cipher once; measfs bench compares several");
    if (arguments->operand_count - arguments->command_word_count != 1)
        return wrong_call(arguments->command, "give one directory, and any command after --");
    if (device && strpbrk(device, ",="))
        return wrong_call(arguments->command,
                          "--device takes one device, with no , or = in its path");
    if (arguments->flags[FLAG_WITH] && ciphers)
        return wrong_call(arguments->command,
                          "--with takes the place of --cipher; list gcm or xts there");
    if (read_cipher(arguments, &cipher) != STATUS_OK)
        return STATUS_WRONG_CALL;
    plan_set(plan, "targets", device ? device : pool_text(pool, "this disk=%s", directory));
    /* Not "direct", which most schemes cannot give. */
    if (arguments->flags[FLAG_WITH])
        return draft_timed_plan(plan, arguments, "cold", pool);
    plan_set(plan, "ciphers", cipher);
    if (device)
        plan_set(plan, "scratch", directory);
    plan_set(plan, "variants", "plain,encrypted,native");
    plan_override(plan, "baselines", (struct texts){2, (const char *[]){"plain", "native"}});
    return draft_timed_plan(plan, arguments, takes_direct_io(directory) ? "direct" : "cold", pool);
}

static int run(const struct arguments *arguments)
{
    return measure(arguments, NULL, draft, report_write_costs);
}

const struct command cost_command = {
    .name = "cost",
    .operands = "DIRECTORY [-- COMMAND...]",
    .summary = "measure what encryption costs on a disk, and which scheme costs least",
    .details =
        "Runs the same work in scratch folders of DIRECTORY, which take short turns, and\n"
        "removes them. measfs bench --help lists the workloads.\n\n"
        "With --with, it sets up each scheme under a throw-away key, and ranks them by what\n"
        "they lose against the unencrypted disk. That takes half a minute for each. A scheme\n"
        "that needs root or a missing program is skipped. luks takes settings after a colon:\n"
        "sector=BYTES, no-workqueues, no-read-workqueue, no-write-workqueue, cipher=NAME and\n"
        "key-size=BITS. luks:tune tries the usual ones and prints the options of the best.\n\n"
        "Without it, the sides are the directory itself, plain files in measfs and encrypted\n"
        "ones. That needs no root, takes half a minute and bypasses the page cache.\n\n"
        "COMMAND runs again and again in new, empty folders, which --prepare can fill. If it\n"
        "runs for a fixed time, give --score. With --device, DIRECTORY should be in memory.",
    .example = "measfs cost /data --with all --out report",
    .flags = TAKES_PLAN_FLAGS | TAKES(FLAG_DEVICE) | TAKES(FLAG_CIPHER) | TAKES(FLAG_CRYPTO) |
             TAKES(FLAG_WITH),
    .run = run,
};
