# Every build knows these files, for the linters' sake. Only clang with ASan builds them.
can_fuzz = cc.get_id() == 'clang' and get_option('b_sanitize').contains('address')
fuzz_uses = [daemon_dep, report_dep, export_dep, dependency('threads')]
# libFuzzer needs some coverage to run at all. scripts/fuzz gives it that of all the code.
coverage = can_fuzz ? ['-fsanitize=fuzzer-no-link'] : []
fuzz_libs = [
  static_library(
    'targets',
    files(
      'commands.c',
      'fuzz_archive.c',
      'fuzz_cache.c',
      'fuzz_container.c',
      'fuzz_control.c',
      'fuzz_dump.c',
      'fuzz_ftrace.c',
      'fuzz_functions.c',
      'fuzz_goroutine.c',
      'fuzz_jit.c',
      'fuzz_journal.c',
      'fuzz_operands.c',
      'fuzz_options.c',
      'fuzz_ring.c',
      'fuzz_runtime.c',
      'fuzz_snapshot.c',
      'input.c',
      'main.c',
      'scratch.c',
    ),
    c_args: coverage,
    include_directories: include_directories('../../src/cli'),
    dependencies: fuzz_uses,
    build_by_default: false,
  ),
  static_library(
    'library',
    'library.c',
    include_directories: [public_headers, host_arch_headers, include_directories('../../src/lib', '../../src/format')],
    build_by_default: false,
  ),
]

if not can_fuzz
  executable('runtime_image', 'runtime_image.c', include_directories: '../../src/cli', dependencies: fuzz_uses)
else
  wrapped = ['access', 'exit', 'fopen64', 'fsopen', 'fsync', 'lstat64', 'mkdir', 'mkdirat']
  wrapped += ['open64', 'openat64', 'renameat', 'stat64', 'statfs64', 'symlinkat', 'unlinkat']
  wrapped += ['worker_start']
  # As an archive, from which the linker takes no main(), since libFuzzer has one.
  commands = static_library('commands', objects: lookback.extract_all_objects(recursive: false))
  executable(
    'fuzzer',
    link_whole: fuzz_libs,
    link_with: [commands, liblookback.get_static_lib()],
    link_args: ['-fsanitize=fuzzer', '-Wl,--wrap=' + ',--wrap='.join(wrapped)],
    dependencies: fuzz_uses,
  )
endif
