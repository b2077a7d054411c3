# The shared library, with its headers and its introspection data.
header = files('../../vmm/lib/berth.h')
types_header = files('../../common/api/berth-types.h')
exports = meson.current_source_dir() / 'exports.map'

shared_libberth = shared_library(
  'berth',
  link_whole: archives['lib'],
  dependencies: [folders['lib'], gio],
  link_args: '-Wl,--version-script=' + exports,
  link_depends: exports,
  version: '0.1.0',
  install: true,
)
install_headers(header, types_header)
import('pkgconfig').generate(
  name: 'berth',
  description: 'Runs commands against the folders that are granted to them, and nothing else',
  libraries: ['-L${libdir}', '-lberth'],
  requires: 'gio-2.0',
)

# The scanner runs a program of its own, which cannot load a sanitized library.
introspection = get_option('introspection').require(get_option('b_sanitize') == 'none')
if dependency('gobject-introspection-1.0', required: introspection).found()
  annotations = custom_target(
    output: 'annotations.c',
    command: [find_program('python3'), files('annotate.py'), header],
    depend_files: files('declarations.py'),
    env: {'PYTHONDONTWRITEBYTECODE': '1'},
    capture: true,
  )
  # Not by generate_gir(), which runs the scanner where it takes the program berth for the library.
  gir = custom_target(
    output: 'Berth-1.gir',
    command: [
      'env', '-C', meson.current_build_dir(), 'g-ir-scanner', '--quiet', '--no-libtool', '--warn-all', '--warn-error',
      '--namespace=Berth', '--nsversion=1', '--include=Gio-2.0', '--pkg=gio-2.0', '--pkg-export=berth',
      '--c-include=berth.h', '--library=berth', '--library-path=.', '--output=Berth-1.gir',
      '-I' + meson.project_source_root() / 'common/api', meson.project_source_root() / 'common/api/berth-types.h',
      meson.project_source_root() / 'vmm/lib/berth.h', 'annotations.c',
    ],
    depends: [shared_libberth, annotations],
    install: true,
    install_dir: get_option('datadir') / 'gir-1.0',
  )
  typelib = custom_target(
    input: gir,
    output: 'Berth-1.typelib',
    command: [find_program('g-ir-compiler'), '@INPUT@', '--output', '@OUTPUT@'],
    install: true,
    install_dir: get_option('libdir') / 'girepository-1.0',
  )
endif
