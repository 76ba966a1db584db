/* Loads the program that times this mount's requests in the kernel. */
#pragma once

#include "base/error.h"
#include "prof/transport/sampler_state.h"

#include <sys/types.h>

struct sampler;

/* `device` is the mount's. Returns 0 or a negative errno. */
int sampler_start(dev_t device, struct sampler **out, struct error *error);

/* Ignores NULL. */
void sampler_stop(struct sampler *sampler);

struct sampler_state *sampler_state(const struct sampler *sampler);
