# All that reads and writes a source, with or without a mount.
storage_deps = [crypto, prof, liburing]
storage = declare_dependency(
  link_with: static_library(
    'storage',
    files(
      'backing/calls.c',
      'backing/data.c',
      'backing/engine_sync.c',
      'backing/engine_uring.c',
      'backing/tree.c',
      'keys/credential.c',
      'keys/default_key.c',
      'keys/source.c',
      'keys/unlock.c',
      'store/blocks.c',
      'store/content.c',
      'store/file_convert.c',
      'store/file_io.c',
      'store/file_open.c',
      'store/holes.c',
      'store/redo.c',
      'store/scan.c',
      'store/staging.c',
      'store/store.c',
      'util/error.c',
      'util/log.c',
      'util/range_lock.c',
      'util/scratch.c',
      'util/stall.c',
      'util/text.c',
    ),
    dependencies: storage_deps,
  ),
  dependencies: storage_deps,
)

# The filesystem, but for its main(): the tests link it in other ways.
filesystem_deps = [storage, fuse]
filesystem = declare_dependency(
  link_with: static_library(
    'filesystem',
    files(
      'control/commands.c',
      'control/control.c',
      'control/files.c',
      'inode/descriptor.c',
      'inode/node_file.c',
      'inode/numbers.c',
      'inode/table.c',
      'mount/background.c',
      'mount/calibration.c',
      'mount/daemon.c',
      'mount/loop.c',
      'mount/options.c',
      'mount/session.c',
      'mount/visitor.c',
      'ops/attrs.c',
      'ops/caller.c',
      'ops/create.c',
      'ops/data.c',
      'ops/dirs.c',
      'ops/names.c',
      'ops/ops.c',
      'ops/policy.c',
      'ops/request.c',
      'ops/switch.c',
      'ops/xattr.c',
    ),
    dependencies: filesystem_deps,
  ),
  dependencies: filesystem_deps,
)
mount_main = files('mount/main.c')
