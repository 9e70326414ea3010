layer = {
  'uses': [symbols_dep],
  'sources': files(
    'app_folder.c',
    'contents.c',
    'moved_code.c',
    'profile_records.c',
    'program_rings.c',
    'raw_stacks.c',
    'rotation.c',
    'save.c',
    'segment.c',
    'stack_names.c',
    'store.c',
    'unwound_log.c',
    'whole_samples.c',
    'worker_ring.c',
  ),
}
