# Recovery reads only files. It stands on the store, and so cannot come to need BPF or a recorder.
layer = {
  'uses': [store_dep, kdumpfile_dep],
  'sources': files(
    'buffer_splice.c',
    'found_program.c',
    'found_rings.c',
    'found_state.c',
    'page_collection.c',
    'persist_dir.c',
    'recovered_save.c',
    'recovery.c',
    'recovery_input.c',
    'scan.c',
    'scan_kdump.c',
    'withheld.c',
  ),
}
