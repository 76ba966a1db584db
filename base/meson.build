embed = [find_program('python3'), files('embed.py'), '@INPUT@', '@OUTPUT@']

base_deps = [jansson, libm, libunistring, threads]
base = declare_dependency(
  link_with: static_library(
    'base',
    files(
      'error.c', 'holds.c', 'in_use.c', 'json.c', 'log.c', 'pages.c', 'process.c', 'range_lock.c',
      'status.c', 'text.c', 'units.c',
    ),
    include_directories: root,
    dependencies: base_deps,
  ),
  include_directories: root,
  dependencies: base_deps,
)
