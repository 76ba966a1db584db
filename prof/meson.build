prof_deps = [base]
prof_sources = files(
  'account.c',
  'activity.c',
  'attribution/attribution.c',
  'attribution/ranking.c',
  'below/below.c',
  'below/block.c',
  'below/counters.c',
  'below/mapper.c',
  'below/split.c',
  'below/stack.c',
  'clock.c',
  'histogram.c',
  'names.c',
  'peaks.c',
  'recent.c',
  'recorder.c',
  'report/answer.c',
  'report/below_json.c',
  'report/below_text.c',
  'report/histogram_json.c',
  'report/histogram_text.c',
  'report/json.c',
  'report/metrics.c',
  'report/saved.c',
  'report/screen.c',
  'report/text.c',
  'report/trace_events.c',
  'report/verdict_forms.c',
  'report/wrap.c',
  'shift.c',
  'slow.c',
  'snapshot.c',
  'timeline.c',
  'transport/sampler.c',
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
  foreach name, folder : {'sampler': 'transport', 'block': 'below'}
    compiled = custom_target(
      input: folder / name + '.bpf.c',
      output: name + '.bpf.o',
      depend_files: folder / name + '_state.h',
      command: [
        clang, '-target', 'bpf', '-mcpu=v3', '-O2', '-g', '-Wall', '-Wextra', '-Werror',
        '-I', meson.project_source_root(), '-idirafter', '/usr/include' / multiarch,
        '-idirafter', libbpf.get_variable('includedir'), '-c', '@INPUT@', '-o', '@OUTPUT@',
      ],
    )
    prof_sources += custom_target(
      input: compiled,
      output: name + '_object.c',
      command: [embed, name + '_object'],
    )
  endforeach
  prof_sources += files('kernel/program.c')
  prof_deps += libbpf
else
  prof_sources += files('kernel/program_absent.c')
endif

prof = declare_dependency(
  link_with: static_library('prof', prof_sources, include_directories: root, dependencies: prof_deps),
  include_directories: root,
  dependencies: prof_deps,
)
