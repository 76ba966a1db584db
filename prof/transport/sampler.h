/* The program that times this mount's requests in the kernel. */
#pragma once

#include "prof/kernel/program.h"
#include "prof/transport/sampler_state.h"

/* `device` is the mount's. The program's state is a struct sampler_state. */
int sampler_start(dev_t device, struct program **out, struct error *error);
