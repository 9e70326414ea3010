layer = {
  'uses': [base_dep, arch_dep, zstd_dep, zlib_dep],
  'sources': files(
    'app_ring.c',
    'chunk_pack.c',
    'facts.c',
    'journal_file.c',
    'page.c',
    'ring.c',
    'ring_writer.c',
    'snapshot_file.c',
    'snapshot_writer.c',
    'state_record.c',
  ),
}
