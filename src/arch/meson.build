# Each has a folder here. The keys are Meson's names for the processors' families.
architectures = {'x86_64': 'x86_64', 'aarch64': 'arm64'}

host_arch = architectures.get(host_machine.cpu_family(), 'other')
host_arch_folder = meson.current_source_dir() / host_arch
host_arch_headers = include_directories(host_arch)
# Another project wants only liblookback, which needs just the headers.
if meson.is_subproject()
  subdir_done()
endif
assert(host_arch != 'other', 'lookback records only on ' + ' and '.join(architectures.keys()))

arch_sources = files('arch.c', 'sdt_operand.c')
arch_uses = []
foreach family, name : architectures
  subdir(name)
endforeach
arch_lib = static_library(
  'arch',
  arch_sources,
  include_directories: '../base',
  dependencies: arch_uses,
)
arch_dep = declare_dependency(
  link_with: arch_lib,
  include_directories: [include_directories('.'), host_arch_headers],
)
