/* measfs doctor. */
#include "cli/command.h"
#include "cli/common/checkup.h"
#include "cli/common/output.h"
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

static int run(const struct arguments *arguments)
{
    struct diagnosis diagnoses[MAX_DIAGNOSES];
    const size_t count =
        checkup(arguments->req, arguments->operand_count ? arguments->operands[0] : NULL,
                arguments->flags[FLAG_CONTROL], diagnoses);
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
    if (as_json && print_json(json_pack("{si so}", "schema", 1, "checks", checks)) != STATUS_OK)
        status = STATUS_FAILED;
    return status;
}

const struct command doctor_command = {
    .name = "doctor",
    .operands = "[SOURCE]",
    .summary = "check this machine and a source, and say how to mend them",
    .details = "Checks /dev/fuse, fusermount3, the TSC, AES instructions, io_uring, the\n"
               "tracepoints and locked memory, and whether SOURCE has xattrs, O_DIRECT, blocks\n"
               "of 4 KiB and its default key. Exits 1 if a mount could not work.",
    .example = "measfs doctor /data",
    .flags = TAKES(FLAG_CONTROL) | TAKES(FLAG_JSON),
    .run = run,
};
