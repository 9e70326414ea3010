prefix = get_option('prefix')
data_dir = get_option('datadir')
doc_dir = data_dir / 'doc' / 'lookback'
# Not under libdir, which may have the architecture in it.
unit_dir = 'lib' / 'systemd' / 'system'

configure_file(
  input: 'lookback.service.in',
  output: 'lookback.service',
  configuration: {'bindir': prefix / get_option('bindir')},
  install_dir: unit_dir,
)
install_data(
  '../examples/lookback-kdump',
  '../examples/clickhouse/lookback-to-clickhouse',
  install_dir: get_option('bindir'),
)
install_data('../examples/lookback-kdump.service', install_dir: unit_dir)
meson.add_install_script('finish-install', files('lookback.conf'))

# Laid out as in the source, so that the links between them work.
install_data('../README.md', '../CHANGELOG.md', install_dir: doc_dir)
install_data('lookback.conf', 'lookback.service.in', install_dir: doc_dir / 'packaging')
install_subdir('../docs', install_dir: doc_dir)
install_subdir('../examples', install_dir: doc_dir, exclude_directories: '__pycache__')

python = find_program('python3', native: true, required: false)
if not meson.can_run_host_binaries() or not python.found()
  warning('No manual pages or completion: they need python3, and to run the built program.')
  subdir_done()
endif

custom_target(
  'manual and completion',
  command: [
    python,
    '-B',
    files('generate/generate.py'),
    lookback,
    meson.project_version(),
    prefix / doc_dir,
    '@OUTDIR@',
  ],
  depend_files: files(
    '../docs/reference/configuration.md',
    '../docs/reference/library.md',
    'completion/_lookback',
    'completion/lookback.bash',
    'completion/lookback.fish',
    'generate/commands.py',
    'generate/completion.py',
    'generate/manual.py',
    'generate/roff.py',
    'generate/values.py',
    'lookback.conf',
    'man/lookback-kdump.1.md',
    'man/lookback-to-clickhouse.1.md',
    'man/lookback.1.md',
    'man/lookback.3.md',
    'man/lookback.conf.5.md',
  ),
  output: ['lookback.bash', '_lookback', 'lookback.fish', 'man1', 'man3', 'man5'],
  install: true,
  install_dir: [
    data_dir / 'bash-completion' / 'completions',
    data_dir / 'zsh' / 'site-functions',
    data_dir / 'fish' / 'vendor_completions.d',
    get_option('mandir'),
    get_option('mandir'),
    get_option('mandir'),
  ],
)
