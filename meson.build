project(
  'berth',
  'c',
  version: '0.1.0',
  license: 'MIT',
  meson_version: '>= 1.0',
  default_options: ['c_std=gnu2x', 'warning_level=2', 'buildtype=debugoptimized'],
)

cc = meson.get_compiler('c')
if cc.get_id() == 'gcc' and cc.version().version_compare('< 16')
  error('berth needs GCC 16 or later, and this is GCC @0@; name a newer one with CC'.format(cc.version()))
elif cc.get_id() == 'clang' and cc.version().version_compare('< 22')
  error('berth needs GCC 16 or later, or for its fuzzers clang 22, and this is clang @0@'.format(cc.version()))
endif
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
if not meson.get_compiler('c').links(
  '#include <glib.h>\nint main(void) { return g_regex_match_simple("", "", 0, 0); }',
  args: '-static',
  dependencies: static_glib,
  name: 'a static program with GLib',
)
  error(
    'the guest agent needs static libraries of glibc, GLib and PCRE2; on Fedora install glibc-static, glib2-static,',
    'pcre2-static and sysprof-capture-devel, and on Arch build pcre2 with the option staticlibs',
  )
endif
gio = dependency('gio-unix-2.0')
# Only the parts of GIO that berth uses. pkg-config would add libmount and SELinux, which are slow to load.
static_gio = [gio.partial_dependency(compile_args: true, includes: true)]
foreach name : ['gio-2.0', 'gobject-2.0', 'gmodule-2.0']
  static_gio += meson.get_compiler('c').find_library(name, static: true)
endforeach
static_gio += [dependency('libffi', static: true), static_glib]
json = dependency('json-glib-1.0')
libvirt = dependency('libvirt', version: '>= 8.0')
seccomp = dependency('libseccomp', version: '>= 2.5.3')
libarchive = dependency('libarchive')
libsoup = dependency('libsoup-3.0')
libgit2 = dependency('libgit2')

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

# Each folder is a library. Its meson.build sets `sources`, and names the folders that it `uses` and the outside
# `libraries` that it needs. It can use only what is listed before it, and only their headers are on its include
# path, so an include that points up or sideways does not compile.
layers = [
  ['common/base', 'common/wire', 'common/seccomp'],
  ['guest-agent'],
  ['vmm/util', 'vmm/json'],
  ['vmm/git', 'vmm/model'],
  ['vmm/state'],
  ['vmm/triggers'],
  ['vmm/view', 'vmm/changes', 'vmm/net', 'images', 'vmm/gate'],
  ['vmm/backend'],
  ['vmm/qemu', 'fallback'],
  ['vmm/keeper', 'vmm/launcher', 'vmm/proxy', 'vmm/diff', 'images/builder'],
  ['vmm/lib'],
  ['vmm/console'],
  ['vmm/cli', 'vmm/mcp', 'vmm/desktop'],
  ['vmm/reports'],
]

# link_header FOLDER TARGET: makes an include folder that holds nothing but a link to TARGET.
link_header = ['sh', '-c', 'mkdir -p "$1" && ln -sfn "$2" "$1/${2##*/}"', 'sh']
include_root = meson.project_build_root() / 'include'
run_command(link_header, include_root / 'config', meson.project_build_root() / 'config.h', check: true)
everywhere = declare_dependency(
  include_directories: include_directories('common/api', 'include/config'),
  dependencies: glib.partial_dependency(compile_args: true),
)

folders = {} # what a user of the folder gets
insides = {} # what the folder itself sees, and its tests
archives = {}
recipes = {}
foreach layer : layers
  foreach path : layer
    name = fs.name(path)
    run_command(link_header, include_root / name, meson.project_source_root() / path, check: true)
    own_headers = include_directories('include' / name)
    libraries = []
    public_header = ''
    subdir(path)

    # Only their headers: each program chooses how it links GLib, and what else it loads.
    outside = [everywhere]
    foreach library : libraries
      outside += library.partial_dependency(compile_args: true)
    endforeach
    below = []
    foreach used : uses
      below += folders[used]
    endforeach
    archive = static_library(
      'berth-' + name,
      sources,
      c_args: '-DG_LOG_DOMAIN="berth-@0@"'.format(name),
      include_directories: own_headers,
      implicit_include_directories: false,
      dependencies: [outside, below],
    )
    inside = declare_dependency(link_with: archive, include_directories: own_headers, dependencies: [outside, below])

    folders += {name: inside}
    if public_header != ''
      run_command(link_header, include_root / 'public', meson.project_source_root() / path / public_header, check: true)
      public = declare_dependency(
        include_directories: include_directories('include/public'),
        dependencies: [outside, inside.partial_dependency(links: true)],
      )
      folders += {name: public}
    endif
    insides += {name: inside}
    archives += {name: archive}
    recipes += {name: sources}
  endforeach
endforeach

# Every program is built into this folder, where berth finds its helpers as it does once installed.

# The two programs on the way to every command carry their GLib: loading it would be a third of a start.
berth = executable(
  'berth',
  'vmm/cli/forward.c',
  implicit_include_directories: false,
  dependencies: [folders['cli'], static_gio],
  install: true,
)

# A guest has no libraries yet when it starts, so the agent is static. No sanitizer works in such a program, so its
# folders are compiled again without.
static_args = ['-fno-sanitize=all']
static_link_args = ['-static', '-fno-sanitize=all']
# GLib refers to the user database, which a static program cannot load. The agent never asks it.
foreach name : ['getpwuid', 'getpwuid_r', 'getpwnam_r']
  static_link_args += '-Wl,--defsym=@0@=abort'.format(name)
endforeach
static_agent = folders['guest-agent']
agent_archive = archives['guest-agent']
if get_option('b_sanitize') != 'none'
  headers_only = static_agent.partial_dependency(compile_args: true, includes: true)
  agent_archive = static_library(
    'berth-unsanitized',
    recipes['base'], recipes['wire'], recipes['seccomp'], recipes['guest-agent'],
    c_args: static_args,
    dependencies: headers_only,
  )
  static_agent = declare_dependency(link_with: agent_archive, dependencies: headers_only)
endif
helpers = [
  executable(
    'berth-agent',
    link_whole: agent_archive,
    dependencies: [static_agent, static_glib],
    link_args: static_link_args,
    install: true,
    install_dir: helper_folder,
  ),
]

# Linking this gives a program the log writer of a helper, which sends debug lines to whoever called berth.
helper_log = declare_dependency(
  link_whole: static_library(
    'berth-helper-log',
    'vmm/util/helper-log.c',
    implicit_include_directories: false,
    dependencies: everywhere,
  ),
)

helpers += executable(
  'berth-json',
  link_whole: archives['reports'],
  dependencies: [folders['reports'], gio, json],
  install: true,
  install_dir: helper_folder,
)
foreach name, parts : {
  'berth-keeper': [folders['keeper'], static_glib],
  'berth-proxy': [folders['proxy'], gio, libsoup],
  'berth-vmm': [folders['launcher'], glib, libvirt, json],
  'berth-image': [folders['builder'], json, libarchive],
  'berth-diff': [folders['diff'], json, libgit2],
}
  helpers += executable(name, dependencies: [parts, helper_log], install: true, install_dir: helper_folder)
endforeach

helpers += executable(
  'berth-cowork-helper',
  'vmm/desktop/helper-main.c',
  implicit_include_directories: false,
  dependencies: [folders['util'], glib],
  install: true,
)

subdir('data/libberth')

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
