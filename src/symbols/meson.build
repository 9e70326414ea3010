symbols_uses = [format_dep, elf_dep]
symbols_lib = static_library(
  'symbols',
  files('elf_file.c', 'kernel_symbols.c', 'symbolize.c'),
  dependencies: symbols_uses,
)
symbols_dep = declare_dependency(
  link_with: symbols_lib,
  include_directories: '.',
  dependencies: symbols_uses,
)
