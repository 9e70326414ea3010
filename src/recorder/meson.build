recorder_lib = static_library(
  'recorder',
  files(
    'control.c',
    'hook.c',
    'job_queue.c',
    'program_rings.c',
    'programs.c',
    'recorder.c',
    'runtime_dir.c',
    'save.c',
    'saver.c',
    'stack_names.c',
    'store.c',
  ),
  dependencies: capture_dep,
)
recorder_dep = declare_dependency(
  link_with: recorder_lib,
  include_directories: '.',
  dependencies: capture_dep,
)
