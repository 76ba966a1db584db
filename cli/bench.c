/* measfs bench. */
#include "cli/common/measure.h"

static int run(const struct arguments *arguments)
{
    return measure(arguments, arguments->operand_count ? arguments->operands[0] : NULL, NULL);
}

const struct command bench_command = {
    .name = "bench",
    .operands = "[PLAN.json|hdd-vs-nvme|dd-vs-database]",
    .summary = "run an experiment and write its report",
    .details =
        "Runs every combination of workload, parameters, target, variant and cipher.\n"
        "Variants take short turns. It writes results.json, results.csv and report.html.\n"
        "A LIST has commas, or its flag repeated. Flags override the plan. The same command\n"
        "resumes an interrupted experiment.\n\n"
        "Workloads: seq-read, seq-write, rand-read, rand-write, metadata, database,\n"
        "fileserver, mailserver, webserver, dd, postgres, bystander (a small reader beside a\n"
        "bulk writer), fio=JOBFILE, command=TEXT, trace=TRACE, and paced=TRACE, which keeps\n"
        "the pauses between a trace's operations.\n\n" TERMS_OF_A_REPORT,
    .example =
        "measfs bench hdd-vs-nvme --target slow=/srv/hdd --target fast=/srv/nvme --out results",
    .flags = TAKES_PLAN_FLAGS | TAKES(FLAG_TARGET) | TAKES(FLAG_VARIANT) | TAKES(FLAG_CIPHER) |
             TAKES(FLAG_CRYPTO) | TAKES(FLAG_SIDE) | TAKES(FLAG_BASELINE) | TAKES(FLAG_RUNS) |
             TAKES(FLAG_MAX_RUNS) | TAKES(FLAG_DURATION) | TAKES(FLAG_SCRATCH) |
             TAKES(FLAG_DRY_RUN) | TAKES(FLAG_COMMAND) | TAKES(FLAG_WITH),
    .run = run,
};
