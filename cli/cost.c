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
    if (read_cipher(arguments, &cipher) != STATUS_OK)
        return STATUS_WRONG_CALL;
    plan_set(plan, "ciphers", cipher);
    plan_set(plan, "targets", device ? device : pool_text(pool, "this disk=%s", directory));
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
    .summary = "measure what encryption costs on a disk",
    .details =
        "Runs the same work in scratch folders of DIRECTORY in three ways, which take short\n"
        "turns: natively, on plain files in measfs, and on encrypted ones. It needs no\n"
        "mount and no root, and removes its folders. The default workloads take about half\n"
        "a minute and bypass the page cache. measfs bench --help lists all workloads.\n\n"
        "COMMAND runs again and again in new, empty folders, which --prepare can fill. If it\n"
        "runs for a fixed time, give --score. With --device, DIRECTORY should be in memory.",
    .example = "measfs cost /data -- tar xf /srv/linux.tar",
    .flags = TAKES_PLAN_FLAGS | TAKES(FLAG_DEVICE) | TAKES(FLAG_CIPHER) | TAKES(FLAG_CRYPTO),
    .run = run,
};
