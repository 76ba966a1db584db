#include "prof/names.h"

#include <linux/fuse.h>
#include <stddef.h>

/* Spelled as numbers because the newest of them are missing from older kernel headers. */
static const char *const op_names[PROF_OPS] = {
    [1] = "lookup",
    [2] = "forget",
    [3] = "getattr",
    [4] = "setattr",
    [5] = "readlink",
    [6] = "symlink",
    [8] = "mknod",
    [9] = "mkdir",
    [10] = "unlink",
    [11] = "rmdir",
    [12] = "rename",
    [13] = "link",
    [14] = "open",
    [15] = "read",
    [16] = "write",
    [17] = "statfs",
    [18] = "release",
    [20] = "fsync",
    [21] = "setxattr",
    [22] = "getxattr",
    [23] = "listxattr",
    [24] = "removexattr",
    [25] = "flush",
    [27] = "opendir",
    [28] = "readdir",
    [29] = "releasedir",
    [30] = "fsyncdir",
    [35] = "create",
    [39] = "ioctl",
    [42] = "batch_forget",
    [43] = "fallocate",
    [44] = "readdirplus",
    [45] = "rename2",
    [46] = "lseek",
    [47] = "copy_file_range",
    [53] = "copy_file_range_64",
};

static const char *const layer_names[PROF_LAYERS] = {
    [PROF_TOTAL] = "total",     [PROF_FUSE] = "fuse",     [PROF_CRYPTO] = "crypto",
    [PROF_BACKING] = "backing", [PROF_DAEMON] = "daemon",
};

const char *prof_op_name(unsigned op)
{
    return op < PROF_OPS ? op_names[op] : NULL;
}

const char *prof_layer_name(enum prof_layer layer)
{
    return layer_names[layer];
}

enum prof_flow prof_flow_of(unsigned op)
{
    if (op == FUSE_WRITE || op == FUSE_FSYNC)
        return FLOW_WRITE;
    return op == FUSE_READ ? FLOW_READ : FLOW_OTHER;
}

const char *prof_flow_name(enum prof_flow flow)
{
    static const char *const names[PROF_FLOWS] = {"read", "write", "other"};

    return names[flow];
}

const char *cost_part_name(enum cost_part part)
{
    static const char *const names[COST_PARTS] = {"cipher", "format", "metadata"};

    return names[part];
}
