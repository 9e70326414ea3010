# The page's files, as lists of bytes to include.
page_parts = {
  'page_html.inc': files('html/page.html'),
  'page_css.inc': files('html/colours.css', 'html/page.css'),
  'summary_css.inc': files('html/colours.css', 'html/summary.css'),
  'page_js.inc': files('html/common.js', 'html/timeline.js', 'html/flame.js', 'html/page.js'),
}
embedded = []
foreach name, parts : page_parts
  embedded += custom_target(
    input: parts,
    output: name,
    command: ['sh', '-c', 'od -An -v -tu1 "$@" | sed "s/[0-9][0-9]*/&,/g"', 'sh', '@INPUT@'],
    capture: true,
  )
endforeach

layer = {
  'uses': [report_dep, zlib_dep, sqlite_dep],
  'folders': ['html', 'perf', 'perfetto', 'sqlite', 'stalls'],
  'generated': embedded,
  'sources': files(
    'ctf.c',
    'described.c',
    'excerpt.c',
    'export.c',
    'folded.c',
    'item.c',
    'pprof.c',
    'protobuf.c',
    'stack_tree.c',
    'weights.c',
    'html/html.c',
    'html/html_timeline.c',
    'html/summary_page.c',
    'perf/perf_data.c',
    'perf/perf_tasks.c',
    'perf/perf_tracing.c',
    'perfetto/perfetto.c',
    'perfetto/perfetto_bundles.c',
    'perfetto/perfetto_cpus.c',
    'perfetto/perfetto_samples.c',
    'perfetto/perfetto_stalls.c',
    'perfetto/perfetto_trace.c',
    'sqlite/database.c',
    'sqlite/sqlite.c',
    'stalls/otlp.c',
    'stalls/stalls_export.c',
  ),
}
