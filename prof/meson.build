prof_deps = [base]
prof_sources = files(
  'account.c',
  'activity.c',
  'clock.c',
  'disk.c',
  'histogram.c',
  'names.c',
  'peaks.c',
  'recent.c',
  'recorder.c',
  'report/json.c',
  'report/metrics.c',
  'report/saved.c',
  'report/text.c',
  'report/verdict_forms.c',
  'report/wrap.c',
  'shift.c',
  'slow.c',
  'snapshot.c',
  'timeline.c',
  'transport/transport.c',
  'verdict/conclude.c',
  'verdict/device.c',
  'verdict/evidence.c',
  'verdict/load.c',
  'verdict/predict.c',
  'verdict/recipher.c',
  'verdict/verdict.c',
)

libbpf = dependency('libbpf', version: '>= 1.0', required: get_option('bpf'), include_type: 'system')
clang = find_program('clang', required: get_option('bpf'))
if libbpf.found() and clang.found()
  # For the BPF target, clang does not look where this machine keeps <asm/types.h>.
  multiarch = run_command(cc.cmd_array(), '-print-multiarch', check: false).stdout().strip()
  sampler = custom_target(
    input: 'transport/sampler.bpf.c',
    output: 'sampler.bpf.o',
    depend_files: 'transport/sampler_state.h',
    command: [
      clang, '-target', 'bpf', '-mcpu=v3', '-O2', '-g', '-Wall', '-Wextra', '-Werror',
      '-I', meson.project_source_root(), '-idirafter', '/usr/include' / multiarch,
      '-idirafter', libbpf.get_variable('includedir'), '-c', '@INPUT@', '-o', '@OUTPUT@',
    ],
  )
  prof_sources += custom_target(
    input: sampler,
    output: 'sampler_object.c',
    command: [find_program('python3'), files('transport/embed.py'), '@INPUT@', '@OUTPUT@', 'sampler_object'],
  )
  prof_sources += files('transport/sampler.c')
  prof_deps += libbpf
else
  prof_sources += files('transport/sampler_absent.c')
endif

prof = declare_dependency(
  link_with: static_library('prof', prof_sources, include_directories: root, dependencies: prof_deps),
  include_directories: root,
  dependencies: prof_deps,
)
