analyze_lib = static_library(
  'analyze',
  files(
    'blame.c',
    'causes.c',
    'evidence.c',
    'explain.c',
    'profiles.c',
    'scene.c',
    'span_pairs.c',
    'stalls.c',
    'timeline.c',
    'verdict.c',
  ),
  dependencies: format_dep,
)
analyze_dep = declare_dependency(
  link_with: analyze_lib,
  include_directories: '.',
  dependencies: format_dep,
)
