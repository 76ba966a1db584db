/* Takes the place of sampler.c in a build without libbpf. */
#include "prof/transport/sampler.h"

#include <stdio.h>

struct sampler *sampler_start(dev_t device, char *why, size_t why_size)
{
    snprintf(why, why_size, "this measfs was built without libbpf and clang");
    return NULL;
}

void sampler_stop(struct sampler *sampler)
{
}

struct sampler_state *sampler_state(const struct sampler *sampler)
{
    return NULL;
}
