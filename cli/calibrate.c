/* measfs calibrate. */
#include "base/json.h"
#include "base/text.h"
#include "cli/command.h"
#include "cli/common/output.h"
#include "workloads/load/survey.h"

#define DEFAULT_STEP_MS 2000

static int run(const struct arguments *arguments)
{
    const char *directory = arguments->operands[0], *step = arguments->flags[FLAG_STEP_MS];
    struct device_profile profile;
    uint64_t step_ms = DEFAULT_STEP_MS;
    struct error error;
    int err;

    if (step && !text_to_number(step, 10, 600000, &step_ms))
        return wrong_call(arguments->command, "--step-ms needs a whole number from 10 to 600000");
    err = survey_device(directory, step_ms, stderr, &profile, &error);
    if (err)
        return conclude(err, &error);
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
    .run = run,
};
