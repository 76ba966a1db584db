/* measfs compare. */
#include "base/text.h"
#include "cli/common/contest.h"
#include "cli/common/output.h"
#include "prof/report/report.h"

#include <linux/magic.h>
#include <sys/param.h>
#include <sys/statfs.h>

#define MAX_NAME_BYTES 64

static bool is_good_name(const char *name)
{
    for (const char *at = name; *at; at += text_character(at).size)
        if (!text_character(at).is_printable)
            return false;
    return *name && strlen(name) <= MAX_NAME_BYTES;
}

/* Returns an exit status. */
static int add_side(struct contest *contest, const char *text, const struct command *command)
{
    const char *equals = strchr(text, '=');
    const char *name = pool_text(&contest->pool, "%.*s", equals ? (int)(equals - text) : 0, text);
    char directory[PATH_MAX];
    struct error error;
    int err;

    if (!equals || !is_good_name(name) || !equals[1])
        return wrong_call(command,
                          "--side takes NAME=DIRECTORY, with a name of up to %d bytes of "
                          "printable text, not '%s'",
                          MAX_NAME_BYTES, text);
    if (contest->side_count == MAX_SIDES)
        return wrong_call(command, "give at most %d sides", MAX_SIDES);
    for (size_t i = 0; i < contest->side_count; i++)
        if (strcmp(contest->sides[i].name, name) == 0)
            return wrong_call(command, "two sides have the name '%s'", name);
    err = fail_in(&error, resolve_directory(equals + 1, directory, &error), "%s", name);
    if (!err)
        contest->sides[contest->side_count++] =
            (struct side){.name = name,
                          .place = pool_text(&contest->pool, "%s", directory),
                          .cipher = "",
                          .device = "",
                          .more_options = ""};
    return conclude(err, &error);
}

/* The first side that is on FUSE, behind which anything may lie, or NULL. */
static const struct side *side_on_fuse(const struct contest *contest)
{
    for (size_t i = 0; i < contest->side_count; i++) {
        struct statfs filesystem;

        if (statfs(contest->sides[i].place, &filesystem) == 0 &&
            filesystem.f_type == FUSE_SUPER_MAGIC)
            return &contest->sides[i];
    }
    return NULL;
}

static int add_sides(struct contest *contest, const struct arguments *arguments)
{
    int status = STATUS_OK;

    for (size_t i = 0; status == STATUS_OK && i < arguments->given_count; i++)
        if (arguments->given[i].flag == FLAG_SIDE)
            status = add_side(contest, arguments->given[i].value, arguments->command);
    if (status == STATUS_OK && contest->side_count < 2)
        return wrong_call(arguments->command, "give --side NAME=DIRECTORY at least twice");
    for (size_t i = 0; i < contest->side_count; i++)
        contest->sides[i].flushes_everything = side_on_fuse(contest);
    return status;
}

static void print_table(const struct answer *answers, size_t count)
{
    int label_width = (int)strlen("workload"), name_width = (int)strlen("side");

    for (size_t i = 0; i < count; i++) {
        label_width = MAX(label_width, (int)strlen(answers[i].label));
        name_width = MAX(name_width, (int)MAX(strlen(answers[i].side), strlen(answers->baseline)));
    }
    print_line("%-*s  %-*s %16s  %6s  cost against %s", label_width, "workload", name_width, "side",
               "throughput", "ratio", answers->baseline);
    for (const struct answer *answer = answers; answer < answers + count; answer++) {
        const struct interval ci95 = answer->paired.ci95;

        if (answer->side == answers->side)
            print_line("%-*s  %-*s %9s %s", label_width, answer->label, name_width,
                       answer->baseline, figure_words(answer->baseline_rate).text, answer->unit);
        print_line("%-*s  %-*s %9s %-6s  %5sx  %s%s", label_width, "", name_width, answer->side,
                   figure_words(answer->side_rate).text, answer->unit,
                   ratio_words(1 - answer->paired.cost).text, answer_words(answer).text,
                   ci95.low > 0    ? ": slower"
                   : ci95.high < 0 ? ": faster"
                                   : ": no clear difference");
    }
    putchar('\n');
}

static int report(struct contest *contest, bool as_json)
{
    const size_t others = contest->side_count - 1, count = contest->workloads.cell_count * others;
    struct answer *answers = pool_alloc(&contest->pool, count * sizeof(*answers));
    const struct side *on_fuse = side_on_fuse(contest);
    struct error error;
    int err = pool_check(&contest->pool, &error);

    for (size_t i = 0; !err && i < count; i++)
        err = contest_answer(contest, &contest->bouts[i / others], 1 + i % others, 0, &answers[i],
                             &error);
    if (err || !answers)
        return conclude(err, &error);
    if (as_json)
        return contest_print_json(contest, answers, count, json_pack("{si}", "schema", 1));
    print_table(answers, count);
    contest_print_method(contest);
    for (size_t i = 0; i < count; i++)
        answer_print_note(&answers[i]);
    if (on_fuse && strcmp(contest->workloads.plan.cache.items[0], "warm") != 0)
        print_wrapped(stdout, "Note:", 6,
                      "%s is on FUSE. A page cache below it can be neither "
                      "emptied nor bypassed from here, so its reads may not have reached the disk.",
                      on_fuse->name);
    return STATUS_OK;
}

static int run(const struct arguments *arguments)
{
    static struct contest contest = {.runs_commands_in_place = true};
    struct error error;
    int status = arguments->operand_count == arguments->command_word_count
                     ? add_sides(&contest, arguments)
                     : wrong_call(arguments->command, "give each directory as --side "
                                                      "NAME=DIRECTORY, and any command after --");

    /* Not "direct": fscrypt and others accept O_DIRECT, and then use the page cache anyway. */
    if (status == STATUS_OK)
        status = contest_plan(&contest, arguments, "cold");
    if (status == STATUS_OK)
        status = conclude(contest_run(&contest, &error), &error);
    if (status == STATUS_OK)
        status = report(&contest, arguments->flags[FLAG_JSON]);
    pool_release(&contest.pool);
    return status;
}

const struct command compare_command = {
    .name = "compare",
    .operands = "[-- COMMAND...]",
    .summary = "measure the same work in any directories, side by side",
    .details = "Runs the same work in two to eight directories, which take short turns, and gives\n"
               "what each loses against the first. They need not be measfs mounts. Built-in\n"
               "workloads run in scratch folders, which are removed, and begin with a cold page\n"
               "cache. measfs bench --help lists them.\n\n"
               "COMMAND runs again and again in each directory itself, and --prepare once before.\n"
               "What those two write there stays.",
    .example = "measfs compare --side ext4=/data/open --side fscrypt=/data/locked",
    .flags = TAKES_CONTEST_FLAGS | TAKES(FLAG_SIDE),
    .run = run,
};
