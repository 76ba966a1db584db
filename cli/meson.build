cli_sources = files(
  'arguments.c',
  'cat.c',
  'convert.c',
  'fsck.c',
  'init.c',
  'key.c',
  'main.c',
  'mounted.c',
  'offline.c',
  'output.c',
  'progress.c',
  'status.c',
)
