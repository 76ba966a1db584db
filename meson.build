project(
  'measfs', 'c',
  version: '0.1.0',
  meson_version: '>= 0.61',
  default_options: ['c_std=c11', 'buildtype=debugoptimized', 'warning_level=2', 'b_pie=true'],
)

cc = meson.get_compiler('c')
add_project_arguments(
  '-D_GNU_SOURCE',
  '-DFUSE_USE_VERSION=314',
  '-DMEASFS_VERSION="@0@"'.format(meson.project_version()),
  cc.get_supported_arguments(
    '-fstack-protector-strong',
    '-Wconversion',
    '-Wdouble-promotion',
    '-Wduplicated-cond',
    '-Wformat=2',
    '-Wimplicit-fallthrough',
    '-Wlogical-op',
    '-Wmissing-prototypes',
    '-Wshadow',
    '-Wstrict-prototypes',
    '-Wundef',
    '-Wvla',
    '-Wwrite-strings',
    # Callbacks take what their library passes, and messages may be cut short.
    '-Wno-unused-parameter',
    '-Wno-format-truncation',
  ),
  language: 'c',
)

if get_option('fuzzers')
  add_project_arguments('-fsanitize=fuzzer-no-link', language: 'c')
  add_project_link_arguments('-fsanitize=fuzzer-no-link', language: 'c')
endif

root = include_directories('.')
threads = dependency('threads')
libm = cc.find_library('m')
fuse = dependency('fuse3', version: '>= 3.14', include_type: 'system')
libcrypto = dependency('libcrypto', version: '>= 3.0', include_type: 'system')
liburing = dependency('liburing', include_type: 'system')
jansson = dependency('jansson', include_type: 'system')
libmount = dependency('mount', include_type: 'system')
libunistring = cc.find_library('unistring', has_headers: 'unistr.h')
pcre2 = dependency('libpcre2-8', include_type: 'system')
ncurses = dependency('ncursesw', include_type: 'system')

subdir('base')
subdir('prof')
subdir('crypto')
subdir('fs')
subdir('workloads')
subdir('cli')

mount_measfs = executable('mount.measfs', mount_main, dependencies: filesystem, install: true)
umount_measfs = executable('umount.measfs', umount_main, dependencies: filesystem, install: true)
measfs = executable('measfs', cli_sources, dependencies: [storage, workloads, ncurses], install: true)

# mount(8) looks for its helpers in sbin, which is not on a normal user's PATH.
if get_option('sbindir') != get_option('bindir')
  foreach helper : ['mount.measfs', 'umount.measfs']
    install_symlink(
      helper,
      install_dir: get_option('sbindir'),
      pointing_to: get_option('prefix') / get_option('bindir') / helper,
    )
  endforeach
endif

# umount(8) goes by the type that the kernel shows. As umount.fuse, it would get all of FUSE.
install_symlink(
  'umount.fuse.measfs',
  install_dir: get_option('sbindir'),
  pointing_to: get_option('prefix') / get_option('bindir') / 'umount.measfs',
)

subdir('packaging')
subdir('tests')
