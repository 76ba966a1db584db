install_data(
  'completion.bash',
  rename: 'measfs',
  install_dir: get_option('datadir') / 'bash-completion/completions',
)
install_symlink(
  'mount.measfs',
  pointing_to: 'measfs',
  install_dir: get_option('datadir') / 'bash-completion/completions',
)

manual = get_option('datadir') / 'doc/measfs'
install_data('../README.md', '../CHANGELOG.md', install_dir: manual)
install_subdir('../docs', install_dir: manual)
install_data('prometheus/measfs.rules.yml', '../workloads/plan/postgres.json', install_dir: manual)

# The pages take their options from --help, so they need programs that run here, and plainly.
if meson.can_run_host_binaries() and get_option('b_sanitize') == 'none'
  foreach page : [
    [measfs, 'measfs', '1'],
    [mount_measfs, 'mount.measfs', '8'],
    [umount_measfs, 'umount.measfs', '8'],
  ]
    custom_target(
      input: page[1] + '.' + page[2] + '.in',
      output: page[1] + '.' + page[2],
      command: [find_program('python3'), files('manpage.py'), page[0], '@INPUT@', '@OUTPUT@'],
      install: true,
      install_dir: get_option('mandir') / 'man' + page[2],
    )
  endforeach
endif
