/* measfs compare. */
#include "cli/common/measure.h"

static int begin(struct draft *draft, const struct arguments *arguments, struct pool *pool)
{
    if (arguments->flags[FLAG_COMMAND] && (arguments->operand_count || arguments->flags[FLAG_SIDE]))
        return wrong_call(arguments->command,
                          "--command takes the place of --side, and of a command after --");
    if (arguments->operand_count != arguments->command_word_count ||
        (!arguments->flags[FLAG_SIDE] && !arguments->flags[FLAG_COMMAND]))
        return wrong_call(arguments->command,
                          "give each directory as --side NAME=DIRECTORY, and any command after --");
    /* Not "direct": fscrypt and others accept O_DIRECT, and then use the page cache anyway. */
    return draft_short_runs(draft, arguments, "cold", pool);
}

static int run(const struct arguments *arguments)
{
    return measure(arguments, NULL, begin);
}

const struct command compare_command = {
    .name = "compare",
    .operands = "[-- COMMAND...]",
    .summary = "measure the same work in any directories, or any commands, side by side",
    .details =
        "Runs the same work in two to eight directories, which take short turns, and gives\n"
        "what each loses against the first. They need not be measfs mounts. Built-in\n"
        "workloads run in scratch folders, which are removed, and begin with a cold page\n"
        "cache. measfs bench --help lists them.\n\n"
        "COMMAND runs again and again in each directory itself, and --prepare once before.\n"
        "What those two write there stays. With --command, the sides are shell commands that\n"
        "run in the current directory, and --fail-over makes a gate for CI of "
        "them.\n\n" TERMS_OF_A_REPORT,
    .example = "measfs compare --side ext4=/data/open --side fscrypt=/data/locked",
    .flags = TAKES_PLAN_FLAGS | TAKES(FLAG_SIDE) | TAKES(FLAG_COMMAND),
    .run = run,
};
