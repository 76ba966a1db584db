/* Loads the program that times this mount's requests in the kernel. */
#pragma once

#include "prof/transport/sampler_state.h"

#include <stddef.h>
#include <sys/types.h>

struct sampler;

/* `device` is the mount's. Returns NULL with the reason in `why`. */
struct sampler *sampler_start(dev_t device, char *why, size_t why_size);

/* Ignores NULL. */
void sampler_stop(struct sampler *sampler);

struct sampler_state *sampler_state(const struct sampler *sampler);
