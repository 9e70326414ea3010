layer = {
  'uses': [store_dep, libbpf_dep],
  'bpf': {'irq_context': files('irq_context.bpf.c'), 'scope': files('scope.bpf.c')},
  'sources': files(
    'bpf_rings.c',
    'cpu_timers.c',
    'cpus.c',
    'fact_store.c',
    'irq_context.c',
    'kernel_access.c',
    'kernel_memory.c',
    'namespaces.c',
    'pins.c',
    'scope.c',
    'skipped_runs.c',
    'symbol_cache.c',
    'tracefs.c',
  ),
}
