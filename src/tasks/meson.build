layer = {
  'uses': [kernel_dep, sqlite_dep],
  'bpf': {
    'cgroup_moves': files('cgroup_moves.bpf.c'),
    'inner_ids': files('inner_ids.bpf.c'),
    'module_history': files('module_history.bpf.c'),
  },
  'sources': files(
    'bpf_symbols.c',
    'build_ids.c',
    'code_mapping.c',
    'container_files.c',
    'held_files.c',
    'known_cgroups.c',
    'memberships.c',
    'module_history.c',
    'seed.c',
    'side_band.c',
    'tracker.c',
    'wall_clock.c',
  ),
}
