project(
  'berth',
  'c',
  version: '0.1.0',
  license: 'MIT',
  meson_version: '>= 1.0',
  default_options: ['c_std=gnu11', 'warning_level=2', 'buildtype=debugoptimized'],
)

cc = meson.get_compiler('c')
add_project_arguments(
  '-D_GNU_SOURCE',
  '-DGLIB_VERSION_MIN_REQUIRED=GLIB_VERSION_2_74',
  '-DGLIB_VERSION_MAX_ALLOWED=GLIB_VERSION_2_74',
  '-Wno-unused-parameter',
  '-Wno-missing-field-initializers',
  '-Wshadow',
  '-Wmissing-prototypes',
  '-Wvla',
  '-fstack-protector-strong',
  '-ffunction-sections',
  language: 'c',
)
add_project_link_arguments('-Wl,--gc-sections', '-Wl,-z,relro', language: 'c')

glib = dependency('glib-2.0', version: '>= 2.74')
static_glib = dependency('glib-2.0', static: true)
gio = dependency('gio-unix-2.0')
static_gio = dependency('gio-unix-2.0', static: true)
json = dependency('json-glib-1.0')
libvirt = dependency('libvirt', version: '>= 8.0')
seccomp = dependency('libseccomp', version: '>= 2.5.3')
libarchive = dependency('libarchive')
libsoup = dependency('libsoup-3.0')
libgit2 = dependency('libgit2')
# berth.h names GIO's types, and most of berth's programs use only its errors and never load GIO.
gio_headers = gio.partial_dependency(compile_args: true, includes: true)

fs = import('fs')
prefix = get_option('prefix')
helper_folder = get_option('libexecdir') / 'berth'
manual_folder = get_option('datadir') / 'doc/berth'
apparmor_profile = 'berth.apparmor'

config = configuration_data()
config.set_quoted('BERTH_VERSION', meson.project_version())
config.set_quoted('HELPER_FOLDER', prefix / helper_folder)
foreach name, folder : {'BIN': get_option('bindir'), 'LIB': get_option('libdir')}
  config.set_quoted(
    name + '_TO_HELPERS',
    run_command(
      'realpath', '-sm', '--relative-to', prefix / folder, prefix / helper_folder,
      check: true,
    ).stdout().strip(),
  )
endforeach
config.set_quoted('MANUAL_FOLDER', prefix / manual_folder)
config.set_quoted('APPARMOR_PROFILE', apparmor_profile)
config.set_quoted(
  'LIBVIRT_QEMU_DRIVER',
  libvirt.get_variable('libdir') / 'libvirt/connection-driver/libvirt_driver_qemu.so',
)
configure_file(output: 'config.h', configuration: config)

includes = include_directories('.', 'guest-agent', 'vmm', 'vmm/lib', 'fallback', 'images')

subdir('fallback')
subdir('images')
subdir('guest-agent')
subdir('vmm')

# Everything is built into one folder, where berth finds its helpers as it does once installed.

# Each program chooses how it links GLib.
common = declare_dependency(
  link_with: static_library(
    'berth-common',
    base_sources, common_sources, fallback_sources, guest_image_sources, filters,
    include_directories: includes,
    dependencies: gio_headers,
  ),
  include_directories: includes,
  dependencies: gio_headers,
)

# berth's own programs carry the library, which spares them loading it.
library_archive = static_library('berth-library', library_sources, dependencies: common)
libberth = declare_dependency(link_with: library_archive, dependencies: common)
subdir('vmm/lib')

rpc = declare_dependency(
  link_with: static_library('berth-rpc', rpc_sources, dependencies: [common, json]),
  dependencies: json,
)

# The two programs on the way to every command carry their GLib: loading it would be a third of a start.
berth = executable(
  'berth',
  cli_sources, forwarding_sources,
  dependencies: [libberth, static_gio],
  install: true,
)

# Static, because a guest has no libraries yet when it starts; no sanitizer works in such a program.
helpers = [
  executable(
    'berth-agent',
    agent_sources, base_sources, filters,
    include_directories: includes,
    dependencies: [static_glib, gio_headers],
    c_args: '-fno-sanitize=all',
    link_args: ['-static', '-fno-sanitize=all', static_link_args],
    install: true,
    install_dir: helper_folder,
  ),
]

foreach name, parts : {
  'berth-keeper': [keeper_sources, static_glib],
  'berth-proxy': [proxy_sources, [gio, libsoup]],
  'berth-json': [[cli_sources, json_sources], [libberth, gio, rpc]],
  'berth-vmm': [vmm_sources, [glib, libvirt]],
  'berth-image': [image_builder_sources, [rpc, libarchive]],
  'berth-diff': [diff_sources, [libberth, libgit2, json]],
}
  helpers += executable(
    name,
    parts[0],
    dependencies: [common, parts[1]],
    install: true,
    install_dir: helper_folder,
  )
endforeach

helpers += executable('berth-cowork-helper', cowork_helper_sources, dependencies: [common, glib], install: true)

configure_file(
  input: 'data/berth.apparmor.in',
  output: apparmor_profile,
  configuration: {'KEEPER': prefix / helper_folder / 'berth-keeper'},
  install_dir: helper_folder,
)

subdir('data')
if get_option('tests')
  subdir('tests')
endif
