if get_option('fuzzers')
  foreach name : ['header', 'keystore', 'message', 'names', 'options', 'pages', 'plan', 'trace']
    executable(
      'fuzz_' + name,
      'fuzz' / name + '.c',
      dependencies: [filesystem, workloads],
      link_args: '-fsanitize=fuzzer',
    )
  endforeach
endif

# For ./dev validate, which preloads it.
shared_module('slow_files', 'checks/slow_files.c', include_directories: root)

# For ./dev peers.
executable('null_daemon', 'checks/null_daemon.c', dependencies: filesystem)

cmocka = dependency('cmocka', required: get_option('tests'), include_type: 'system')
if not cmocka.found()
  subdir_done()
endif

foreach name : [
  'account', 'attribution', 'below', 'block', 'capacity', 'experiment', 'header', 'keystore', 'model',
  'options', 'pairs', 'prof', 'range_lock', 'schedule', 'screen', 'secret', 'slicer', 'text', 'verdict',
]
  executable('unit_' + name, 'unit' / name + '.c', dependencies: [filesystem, workloads, cmocka])
endforeach

# It has its own clock, and its own mount.
simulated = ['clock_gettime', 'clock_nanosleep', 'watch_advance', 'watch_path']
executable(
  'unit_trial',
  'unit/trial.c',
  dependencies: [filesystem, workloads, cmocka],
  link_args: '-Wl,--wrap=' + ',--wrap='.join(simulated),
)

# These run on a scratch source, with call_log.c between them and the calls that it names.
logged = [
  'fallocate64', 'fdatasync', 'fsync', 'ftruncate64', 'linkat', 'mkdirat', 'pread64', 'pwrite64',
  'renameat2', 'unlinkat', 'utimensat',
]
foreach name : ['durability', 'inode_table', 'store']
  executable(
    'unit_' + name,
    'unit' / name + '.c',
    'call_log.c',
    'scratch_store.c',
    dependencies: [storage, cmocka],
    link_args: '-Wl,--wrap=' + ',--wrap='.join(logged),
  )
endforeach

# The daemon, with faults.c between it and these calls.
wrapped = [
  'chmod', 'copy_file_range', 'fallocate64', 'fchownat', 'fdatasync', 'fstatvfs64', 'fsync',
  'ftruncate64', 'getdents64', 'getxattr', 'linkat', 'listxattr', 'lseek64', 'mkdirat', 'mknodat',
  'openat64', 'pread64', 'pwrite64', 'readlinkat', 'removexattr', 'renameat2', 'setxattr', 'statx',
  'symlinkat', 'unlinkat', 'utimensat', 'range_unlock', 'gcm_decrypt', 'gcm_encrypt', 'writev',
  'device_receive_first', 'device_send', 'message_decode', 'message_decode_ring',
]
executable(
  'mount.faulty',
  mount_main,
  'faults.c',
  dependencies: filesystem,
  link_args: '-Wl,--wrap=' + ',--wrap='.join(wrapped),
)
shared_module('other_ipsec_mb', 'other_ipsec_mb.c')
executable('without_io_uring', 'without_io_uring.c')
executable('async_write', 'power/async_write.c', dependencies: liburing)
executable('recording_disk', 'power/recording_disk.c', dependencies: fuse)
