/* measfs doctor. */
#include "cli/command.h"
#include "cli/common/output.h"
#include "fs/client/checkup.h"
#include "prof/report/report.h"

#define MARGIN 21

static const char *const health_names[] = {"ok", "limited", "broken"};

static json_t *diagnosis_json(const struct diagnosis *diagnosis)
{
    return json_pack("{ss ss so ss?}", "subject", diagnosis->subject, "state",
                     health_names[diagnosis->health], "finding", json_printable(diagnosis->finding),
                     "remedy", diagnosis->remedy);
}

static void print_diagnosis(const struct diagnosis *diagnosis)
{
    print_line("%-7s %-12s %s", health_names[diagnosis->health], diagnosis->subject,
               diagnosis->finding);
    if (diagnosis->remedy)
        print_wrapped(stdout, "", MARGIN, "%s", diagnosis->remedy);
}

/* Empty without a source. */
static struct stack stack_under(const char *source)
{
    struct stack stack = {0};
    char path[PATH_MAX];

    if (source && realpath(source, path))
        stack_discover(&stack, "", path);
    return stack;
}

static void print_stack(const struct stack *stack)
{
    if (stack->count)
        puts("\nUnder the source, from the top down:");
    for (const struct stack_layer *layer = stack->layers; layer < stack->layers + stack->count;
         layer++)
        print_line("%*s%s", 2 + 2 * (int)layer->depth, "", layer_words(layer).text);
}

static int run(const struct arguments *arguments)
{
    struct diagnosis diagnoses[MAX_DIAGNOSES];
    const char *source = arguments->operand_count ? arguments->operands[0] : NULL;
    const struct stack stack = stack_under(source);
    const size_t count =
        checkup(arguments->req, source, &stack, arguments->flags[FLAG_CONTROL], diagnoses);
    const bool as_json = arguments->flags[FLAG_JSON];
    json_t *checks = as_json ? json_array() : NULL;
    int status = STATUS_OK;

    for (size_t i = 0; i < count; i++) {
        if (diagnoses[i].health == HEALTH_BROKEN)
            status = STATUS_FAILED;
        if (as_json)
            checks = json_with_item(checks, diagnosis_json(&diagnoses[i]));
        else
            print_diagnosis(&diagnoses[i]);
    }
    if (!as_json)
        print_stack(&stack);
    else if (print_json(json_pack("{si so so}", "schema", 1, "checks", checks, "stack",
                                  stack_json(&stack, NULL))) != STATUS_OK)
        status = STATUS_FAILED;
    return status;
}

const struct command doctor_command = {
    .name = "doctor",
    .operands = "[SOURCE]",
    .summary = "check this machine and a source, and say how to mend them",
    .details = "Checks /dev/fuse, fusermount3, the TSC, AES instructions, io_uring, the\n"
               "tracepoints and locked memory, and whether SOURCE has xattrs, O_DIRECT, blocks\n"
               "of 4 KiB and its default key. Names the layers under SOURCE. Exits 1 if a mount\n"
               "could not work.",
    .example = "measfs doctor /data",
    .flags = TAKES(FLAG_CONTROL) | TAKES(FLAG_JSON),
    .run = run,
};
