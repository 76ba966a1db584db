#include "prof/transport/sampler.h"

int sampler_start(dev_t device, struct program **out, struct error *error)
{
    static const struct program_order order = {
        .object = TRANSPORT_PROGRAM,
        .subject = "FUSE",
        .state_size = sizeof(struct sampler_state),
        .hooks = {{"on_send", .event = "fuse/fuse_request_send"},
                  {"on_end", .event = "fuse/fuse_request_end"},
                  {.function = "on_switch"}},
        .fields = {" connection;\toffset:8;\tsize:4;", " unique;\toffset:16;\tsize:8;"},
    };
    const int err = program_start(&order, out, error);

    if (!err)
        ((struct sampler_state *)program_state(*out))->connection = kernel_device(device);
    return err;
}
