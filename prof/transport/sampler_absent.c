/* Takes the place of sampler.c in a build without libbpf. */
#include "prof/transport/sampler.h"

#include <errno.h>
#include <stddef.h>

int sampler_start(dev_t device, struct sampler **out, struct error *error)
{
    return fail(error, -EOPNOTSUPP, "this measfs was built without libbpf and clang");
}

void sampler_stop(struct sampler *sampler)
{
}

struct sampler_state *sampler_state(const struct sampler *sampler)
{
    return NULL;
}
