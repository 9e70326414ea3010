layer = {
  'uses': [kernel_dep],
  'bpf': {'inner_ids': files('inner_ids.bpf.c'), 'module_history': files('module_history.bpf.c')},
  'sources': files(
    'bpf_symbols.c',
    'build_ids.c',
    'code_mapping.c',
    'held_files.c',
    'module_history.c',
    'seed.c',
    'side_band.c',
    'tracker.c',
    'wall_clock.c',
  ),
}
