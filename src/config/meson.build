layer = {
  'uses': [persist_dep],
  'sources': files(
    'boot_parameters.c',
    'config_file.c',
    'option.c',
    'recorder_changes.c',
    'recorder_options.c',
    'recorder_settings.c',
  ),
}
