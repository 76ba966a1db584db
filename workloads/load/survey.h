/* Measures the device under a directory, with O_DIRECT and in a scratch file that has no name. */
#pragma once

#include "prof/verdict/device.h"

#include <stdint.h>

#define SURVEY_STEPS 7

/* Told before each step what it measures. */
typedef void survey_listener(unsigned step, const char *what);

/* Fills all of `profile` but its name. Each step takes `step_ms`. Returns 0 or a negative errno. */
int survey_device(const char *directory, uint64_t step_ms, survey_listener *listen,
                  struct device_profile *profile);
