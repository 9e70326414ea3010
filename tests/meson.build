subdir('fuzz')
# The build of scripts/fuzz, whose instrumented code links only with the sanitizers.
if '-fsanitize=fuzzer-no-link' in get_option('c_args')
  subdir_done()
endif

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
executable('password', 'workloads/password.c', kwargs: subject)
executable('exchange', 'workloads/exchange.c', kwargs: subject)
executable('calls', 'workloads/calls.c', kwargs: subject)
executable('preempted', 'workloads/preempted.c', dependencies: dependency('threads'), kwargs: subject)
shared_module('refuse_programs', 'workloads/refuse_programs.c', name_prefix: '', kwargs: subject)
shared_module('aligned_heap', 'workloads/aligned_heap.c', name_prefix: '', kwargs: subject)
executable('odd_code', 'workloads/odd_code.c', dependencies: cc.find_library('dl', required: false), kwargs: subject)
executable('interrupted', 'workloads/interrupted.c', kwargs: subject)
executable('decoded', 'workloads/decoded.c', dependencies: arch_dep)
executable('racing', 'workloads/racing.c', kwargs: subject)
executable('definitions', 'workloads/definitions.c', dependencies: daemon_dep)
foreach name : ['alpha', 'bravo']
  variant = subject + {'c_args': subject['c_args'] + ['-DSPIN=spin_' + name]}
  # Not position-independent, so that the two put different functions at one address.
  executable(name, 'workloads/spinner.c', link_args: '-no-pie', kwargs: variant)
  executable(name + '-no-id', 'workloads/spinner.c', link_args: '-Wl,--build-id=none', kwargs: variant)
  shared_module(name + '-plugin', 'workloads/spinner.c', name_prefix: '', kwargs: variant)
endforeach

# It replaces malloc(), which the sanitizers do too, so every build's tests use the plain build's.
if get_option('b_sanitize') == 'none'
  traced = {'sources': 'workloads/traced.c', 'include_directories': public_headers}
  executable('traced', dependencies: [lookback_dep, dependency('threads')], kwargs: traced)
  executable('traced-static', link_with: liblookback.get_static_lib(), kwargs: traced)
  shared_module('traced-plugin', 'workloads/traced_plugin.c', name_prefix: '', dependencies: lookback_dep)
  executable('fields', 'workloads/fields.c', dependencies: lookback_dep)
  foreach name : ['planted', 'misleading', 'locking', 'networked', 'generated', 'last_words']
    executable(
      name,
      'workloads/' + name + '.c',
      c_args: ['-O2', '-fomit-frame-pointer'],
      include_directories: public_headers,
      link_with: liblookback.get_static_lib(),
      dependencies: dependency('threads'),
    )
  endforeach
  executable('service', '../examples/service.c', dependencies: [lookback_dep, dependency('threads')])
endif

foreach name : [
  'attribution', 'cause_tree', 'condensed_timeline', 'judging', 'missing_switches', 'providers', 'resumed_waits', 'slow_requests',
]
  unit_test = executable(
    'test_' + name,
    'unit/test_' + name + '.c',
    c_args: '-Wno-unused-parameter',
    dependencies: [report_dep, dependency('cmocka')],
  )
  test(name, unit_test, suite: 'plain')
endforeach

foreach name : [
  'bpf_ring', 'bpf_wait_stacks', 'containers', 'ftrace_page', 'killed_writer', 'latency_rules', 'options', 'output', 'packets', 'repeats',
  'ring', 'root_held_files', 'rotation', 'snapshot', 'stack_joiner', 'state', 'units', 'unwind', 'usual_time',
]
  unit_test = executable(
    'test_' + name,
    'unit/test_' + name + '.c',
    c_args: '-Wno-unused-parameter',
    link_args: name == 'bpf_wait_stacks' ? ['-Wl,--wrap=look_at_thread'] : [],
    dependencies: [daemon_dep, lookback_dep, dependency('cmocka'), dependency('threads')],
  )
  test(name, unit_test, suite: name.split('_')[0] in ['bpf', 'root'] ? 'root' : 'plain')
endforeach
