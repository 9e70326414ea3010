layer = {
  'uses': [model_dep, elf_dep, dw_dep, demangler_dep],
  'folders': ['elf', 'unwind'],
  'sources': files(
    'kernel_symbol_pages.c',
    'kernel_symbols.c',
    'symbolize.c',
    'elf/demangle.c',
    'elf/elf_file.c',
    'elf/elf_functions.c',
    'elf/go_functions.c',
    'elf/mapped_files.c',
    'unwind/eh_frame.c',
    'unwind/unwind.c',
    'unwind/unwinder.c',
    'unwind/unwinders.c',
  ),
}
