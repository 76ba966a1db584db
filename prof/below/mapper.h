/* What a mapping of the device-mapper does. */
#pragma once

#include <sys/types.h>

struct mapping_role {
    char text[24];
};

/*
 * Such as "dm-crypt", "LVM" or "dm-delay"; empty if it is not known. Root asks the kernel for the
 * mapping's target. Other users go by its `uuid`, which the tools that make mappings begin with
 * their own name. `system` is as for stack_discover().
 */
struct mapping_role mapping_role(const char *system, dev_t device, const char *uuid);
