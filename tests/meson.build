# Workloads are what gets recorded, so every build makes them alike.
subject = {
  'c_args': ['-fno-omit-frame-pointer', '-fno-optimize-sibling-calls', '-fno-inline', '-O1'],
  'override_options': ['b_sanitize=none'],
}
executable(
  'workload',
  'workloads/workload.c',
  dependencies: [dependency('threads'), cc.find_library('dl', required: false)],
  kwargs: subject,
)
foreach name : ['alpha', 'bravo']
  variant = subject + {'c_args': subject['c_args'] + ['-DSPIN=spin_' + name]}
  # Not position-independent, so that the two put different functions at one address.
  executable(name, 'workloads/spinner.c', link_args: '-no-pie', kwargs: variant)
  executable(name + '-no-id', 'workloads/spinner.c', link_args: '-Wl,--build-id=none', kwargs: variant)
  shared_module(name + '-plugin', 'workloads/spinner.c', name_prefix: '', kwargs: variant)
endforeach

foreach name : ['bpf_ring', 'output', 'ring', 'snapshot', 'state', 'units']
  unit_test = executable(
    'test_' + name,
    'unit/test_' + name + '.c',
    c_args: '-Wno-unused-parameter',
    dependencies: [capture_dep, dependency('cmocka'), dependency('threads')],
  )
  test(name, unit_test, suite: name == 'bpf_ring' ? 'root' : 'plain')
endforeach
