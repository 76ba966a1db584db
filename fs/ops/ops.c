#include "fs/ops/ops.h"

#include "fs/util/scratch.h"

#include <sys/param.h>

#define MAX_BACKGROUND_REQUESTS 64

static void op_init(void *userdata, struct fuse_conn_info *connection)
{
    const struct mount *mount = userdata;
    unsigned wanted = FUSE_CAP_POSIX_ACL | FUSE_CAP_DONT_MASK | FUSE_CAP_CACHE_SYMLINKS;

    if (mount->options.cache == CACHE_WRITEBACK)
        wanted |= FUSE_CAP_WRITEBACK_CACHE;
    connection->want |= wanted & connection->capable;
    /* Left to the kernel, which knows the caller's privileges: dropping set-id bits, O_TRUNC's too.
     */
    connection->want &= ~(unsigned)(FUSE_CAP_HANDLE_KILLPRIV | FUSE_CAP_ATOMIC_O_TRUNC);
    /*
     * With this the kernel drops a file's pages after our own writes too, and a read that races
     * with one can then cache the old bytes. See page_cache.h for what is done instead.
     */
    connection->want &= ~(unsigned)FUSE_CAP_AUTO_INVAL_DATA;
    connection->max_write = (unsigned)MIN(connection->max_write, MAX_IO_BYTES);
    connection->max_read = mount->options.max_read;
    connection->max_background = MAX_BACKGROUND_REQUESTS;
}

/* Without handlers for them, the kernel keeps file locks and checks access itself. */
const struct fuse_lowlevel_ops operations = {
    .init = op_init,
    .lookup = op_lookup,
    .forget = op_forget,
    .forget_multi = op_forget_multi,
    .getattr = op_getattr,
    .setattr = op_setattr,
    .readlink = op_readlink,
    .statfs = op_statfs,
    .mknod = op_mknod,
    .mkdir = op_mkdir,
    .symlink = op_symlink,
    .create = op_create,
    .link = op_link,
    .unlink = op_unlink,
    .rmdir = op_rmdir,
    .rename = op_rename,
    .open = op_open,
    .read = op_read,
    .write = op_write,
    .flush = op_flush,
    .release = op_release,
    .fsync = op_fsync,
    .fallocate = op_fallocate,
    .lseek = op_lseek,
    .copy_file_range = op_copy_file_range,
    .opendir = op_opendir,
    .readdir = op_readdir,
    .readdirplus = op_readdirplus,
    .releasedir = op_releasedir,
    .fsyncdir = op_fsyncdir,
    .getxattr = op_getxattr,
    .listxattr = op_listxattr,
    .setxattr = op_setxattr,
    .removexattr = op_removexattr,
};
