project(
  'lookback',
  'c',
  version: '0.1.0',
  license: 'MIT',
  meson_version: '>=1.0',
  default_options: ['c_std=gnu11', 'warning_level=2', 'buildtype=debugoptimized'],
)

cc = meson.get_compiler('c')
add_project_arguments(
  '-D_GNU_SOURCE',
  '-DLOOKBACK_VERSION="@0@"'.format(meson.project_version()),
  cc.get_supported_arguments(
    '-fstack-protector-strong',
    '-Wformat=2',
    '-Wimplicit-fallthrough',
    '-Wmissing-prototypes',
    '-Wshadow',
    '-Wstrict-prototypes',
    '-Wvla',
    # Members that an initializer leaves out are zero on purpose.
    '-Wno-missing-field-initializers',
    # Text is cut to fit on purpose.
    '-Wno-format-truncation',
  ),
  language: 'c',
)

subdir('src/arch')
subdir('src/lib')
# Another project wants the library alone, which needs nothing but a C compiler.
if meson.is_subproject()
  subdir_done()
endif

libbpf_dep = dependency('libbpf', version: '>=1.1')
traceevent_dep = dependency('libtraceevent', version: '>=1.7', include_type: 'system')
elf_dep = dependency('libelf')
dw_dep = dependency('libdw')
# An archive, from which only the demanglers are taken.
demangler_dep = cc.find_library('iberty')
# Its header alone. It is loaded when a dump needs it, so that no daemon carries it and libstdc++.
kdumpfile_dep = dependency('libkdumpfile', version: '>=0.5').partial_dependency(includes: true)
# The same, with libcurl.
debuginfod_dep = dependency('libdebuginfod').partial_dependency(includes: true)
zstd_dep = dependency('libzstd')
zlib_dep = dependency('zlib')
sqlite_dep = dependency('sqlite3')
math_dep = cc.find_library('m')

clang = find_program('clang')
bpftool = find_program('bpftool', dirs: ['/usr/sbin', '/sbin'])

# Debian keeps <asm/types.h> in a folder named after the architecture.
multiarch = host_machine.cpu_family() + '-linux-gnu'
bpf_flags = [
  '-target', 'bpf',
  '-mcpu=v3',
  '-I' + host_arch_folder,
  '-O2',
  '-g',
  '-std=gnu11',
  '-Wall',
  '-ffile-prefix-map=' + meson.project_source_root() + '=.',
  '-fdebug-compilation-dir=.',
  '-idirafter', libbpf_dep.get_variable('includedir'),
  '-idirafter', meson.get_external_property('sys_root', '') + '/usr/include' / multiarch,
] + (get_option('werror') ? ['-Werror'] : [])

bpf_compiler = generator(
  clang,
  output: '@BASENAME@.debug.o',
  depfile: '@BASENAME@.d',
  arguments: bpf_flags + ['@EXTRA_ARGS@', '-MD', '-MF', '@DEPFILE@', '-c', '@INPUT@', '-o', '@OUTPUT@'],
)
# Makes NAME.skel.h and NAME.bpf.o. Linking drops the DWARF and keeps the BTF.
bpf_linker = [
  'sh', '-c',
  'header=$1 object=$2; shift 2; "$0" gen object "$object" "$@" && ' +
  '"$0" gen skeleton "$object" name "$(basename "$object" .bpf.o)_bpf" >"$header"',
  bpftool.full_path(), '@OUTPUT@', '@INPUT@',
]

bpf_includes = []
foreach folder : ['format', 'model', 'symbols/runtimes/go', 'symbols/runtimes/python',
  'kernel', 'sources/functions', 'sources/latency', 'sources/requests', 'sources/stacks']
  bpf_includes += '-I' + meson.current_source_dir() / 'src' / folder
endforeach

# Each layer is a library, and sees only the headers of those that it uses. Its own meson.build sets
# `layer`: what it `uses`, its `sources` and `folders`, and its `bpf` objects with their parts.
foreach path : [
  'base',
  'format',
  'model',
  'symbols',
  'probes',
  'analyze',
  'report',
  'export',
  'store',
  'persist/recover',
  'kernel',
  'tasks',
  'sources',
  'persist',
  'config',
  'daemon',
]
  subdir('src' / path)
  name = path.split('/')[-1]
  headers = [include_directories('src' / path)]
  foreach folder : layer.get('folders', [])
    headers += include_directories('src' / path / folder)
  endforeach
  generated = layer.get('generated', [])
  foreach object, parts : layer.get('bpf', {})
    generated += custom_target(
      input: bpf_compiler.process(parts, extra_args: bpf_includes),
      output: [object + '.skel.h', object + '.bpf.o'],
      command: bpf_linker,
    )[0]
  endforeach
  archive = static_library(
    name,
    layer['sources'],
    generated,
    include_directories: headers,
    dependencies: layer['uses'],
  )
  set_variable(
    name + '_dep',
    declare_dependency(link_with: archive, include_directories: headers, dependencies: layer['uses']),
  )
endforeach
subdir('src/cli')
subdir('packaging')

if get_option('tests')
  subdir('tests')
endif
