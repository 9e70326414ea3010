recorder_lib = static_library(
  'recorder',
  files(
    'control.c',
    'hook.c',
    'job_queue.c',
    'live_profiles.c',
    'profile_records.c',
    'program_rings.c',
    'programs.c',
    'raw_stacks.c',
    'recorder.c',
    'runtime_dir.c',
    'save.c',
    'saver.c',
    'stack_names.c',
    'store.c',
    'triggers.c',
    'watch.c',
    'watchers.c',
  ),
  dependencies: capture_dep,
)
recorder_dep = declare_dependency(
  link_with: recorder_lib,
  include_directories: '.',
  dependencies: capture_dep,
)
