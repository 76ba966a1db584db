/* measfs calibrate. */
#include "base/json.h"
#include "base/log.h"
#include "base/text.h"
#include "cli/command.h"
#include "cli/common/output.h"
#include "workloads/load/survey.h"

#include <errno.h>
#include <string.h>

#define DEFAULT_STEP_MS 2000

static void announce(unsigned step, const char *what)
{
    fprintf(stderr, "%u/%d %s\n", step + 1, SURVEY_STEPS, what);
}

static int run(const struct arguments *arguments)
{
    const char *directory = arguments->operands[0], *step = arguments->flags[FLAG_STEP_MS];
    struct device_profile profile;
    uint64_t step_ms = DEFAULT_STEP_MS;
    int err;

    if (step && !text_to_number(step, 10, 600000, &step_ms))
        return wrong_call(arguments->command, "--step-ms needs a whole number from 10 to 600000");
    err = survey_device(directory, step_ms, announce, &profile);
    if (err) {
        log_line(LOG_ERR, "%s: %s", directory,
                 err == -EOPNOTSUPP ? "its filesystem does not support O_DIRECT" : strerror(-err));
        return STATUS_FAILED;
    }
    snprintf(profile.name, sizeof(profile.name), "calibrated");
    return print_json(
        json_with(device_profile_json(&profile), "note",
                  json_string("the sizes in bytes are assumed; the rest is measured")));
}

const struct command calibrate_command = {
    .name = "calibrate",
    .operands = "DIRECTORY",
    .summary = "measure a device into a profile",
    .details = "Measures the device under DIRECTORY and prints a profile for device= and\n"
               "whatif. It writes a scratch file of up to 1 GiB, or half the free space, which\n"
               "is gone when it ends.",
    .example = "measfs calibrate /srv/nvme > nvme.json",
    .flags = TAKES(FLAG_STEP_MS) | TAKES(FLAG_JSON),
    .min_operands = 1,
    .max_operands = 1,
    .run = run,
};
