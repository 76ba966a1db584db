prof_deps = [jansson, libm, threads]
prof = declare_dependency(
  link_with: static_library(
    'prof',
    files('clock.c', 'histogram.c', 'json.c', 'names.c', 'recorder.c', 'text.c', 'units.c'),
    include_directories: root,
    dependencies: prof_deps,
  ),
  include_directories: root,
  dependencies: prof_deps,
)
