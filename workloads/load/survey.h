/* Measures the device under a directory, with O_DIRECT and in a scratch file that has no name. */
#pragma once

#include "prof/verdict/device.h"

#include <stdint.h>
#include <stdio.h>

/* Each step takes `step_ms`, and is announced on `progress`. */
int survey_device(const char *directory, uint64_t step_ms, FILE *progress,
                  struct device_profile *profile, struct error *error);
