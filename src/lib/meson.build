public_headers = include_directories('../../include')

# Never unloaded, since it holds the ring and the definitions of plugins that come and go.
stays_loaded = '-Wl,-z,nodelete'
recipe = {
  'sources': files(
    'clock.c',
    'definitions.c',
    'emit.c',
    'field_names.c',
    'process.c',
    'recorder_link.c',
    'ring.c',
    'settings.c',
    'span_tables.c',
    'spans.c',
    'trigger.c',
  ),
  'version': '1.0.0',
  # Bound at load, since binding later needs stack and locks.
  'link_args': [
    '-Wl,-z,now',
    stays_loaded,
    '-Wl,--version-script=' + meson.current_source_dir() / 'lookback.map',
  ],
  'link_depends': 'lookback.map',
  'include_directories': [public_headers, host_arch_headers, include_directories('../format')],
  'gnu_symbol_visibility': 'hidden',
}

is_static = meson.is_subproject() and get_option('default_library') == 'static'
if meson.is_subproject()
  # The other project installs only what its programs need to run.
  liblookback = library('lookback', install: not is_static, kwargs: recipe)
else
  liblookback = both_libraries('lookback', install: true, kwargs: recipe)
  install_headers('../../include/lookback.h')
  import('pkgconfig').generate(
    liblookback,
    name: 'lookback',
    description: 'Records a program\'s events and spans for the lookback flight recorder',
    libraries_private: stays_loaded,
  )
endif

lookback_dep = declare_dependency(
  link_with: liblookback,
  link_args: is_static ? stays_loaded : [],
  include_directories: public_headers,
)
meson.override_dependency('lookback', lookback_dep)
