layer = {
  'uses': [sources_dep, recover_dep, report_dep],
  'folders': ['buffer', 'mirror'],
  'sources': files(
    'recovery_output.c',
    'buffer/buffer_drain.c',
    'buffer/persistent_buffer.c',
    'buffer/reserved_memory.c',
    'mirror/mirror_file.c',
    'mirror/mirror_kernel.c',
    'mirror/mirror_programs.c',
  ),
}
