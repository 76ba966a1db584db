#include "prof/names.h"

#include <linux/fuse.h>
#include <stddef.h>

static const char *const op_names[PROF_OPS] = {
    [FUSE_LOOKUP] = "lookup",
    [FUSE_FORGET] = "forget",
    [FUSE_GETATTR] = "getattr",
    [FUSE_SETATTR] = "setattr",
    [FUSE_READLINK] = "readlink",
    [FUSE_SYMLINK] = "symlink",
    [FUSE_MKNOD] = "mknod",
    [FUSE_MKDIR] = "mkdir",
    [FUSE_UNLINK] = "unlink",
    [FUSE_RMDIR] = "rmdir",
    [FUSE_RENAME] = "rename",
    [FUSE_LINK] = "link",
    [FUSE_OPEN] = "open",
    [FUSE_READ] = "read",
    [FUSE_WRITE] = "write",
    [FUSE_STATFS] = "statfs",
    [FUSE_RELEASE] = "release",
    [FUSE_FSYNC] = "fsync",
    [FUSE_SETXATTR] = "setxattr",
    [FUSE_GETXATTR] = "getxattr",
    [FUSE_LISTXATTR] = "listxattr",
    [FUSE_REMOVEXATTR] = "removexattr",
    [FUSE_FLUSH] = "flush",
    [FUSE_OPENDIR] = "opendir",
    [FUSE_READDIR] = "readdir",
    [FUSE_RELEASEDIR] = "releasedir",
    [FUSE_FSYNCDIR] = "fsyncdir",
    [FUSE_CREATE] = "create",
    [FUSE_IOCTL] = "ioctl",
    [FUSE_BATCH_FORGET] = "batch_forget",
    [FUSE_FALLOCATE] = "fallocate",
    [FUSE_READDIRPLUS] = "readdirplus",
    [FUSE_RENAME2] = "rename2",
    [FUSE_LSEEK] = "lseek",
    [FUSE_COPY_FILE_RANGE] = "copy_file_range",
    [OPCODE_COPY_FILE_RANGE_64] = "copy_file_range_64",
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
