# The page's files, as lists of bytes to include.
page_parts = {
  'page_html.inc': files('html/page.html'),
  'page_css.inc': files('html/page.css'),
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
  'uses': [report_dep, zlib_dep],
  'folders': ['html', 'perf', 'perfetto'],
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
    'perf/perf_data.c',
    'perf/perf_tasks.c',
    'perf/perf_tracing.c',
    'perfetto/perfetto.c',
    'perfetto/perfetto_samples.c',
  ),
}
