# The pages' files, as lists of bytes to include. A page's modules are joined into one script, each
# after those that it imports, so the lines that import are dropped.
page = meson.current_source_dir() / 'html/page'
flame_modules = ['dom.js', 'numbers.js', 'address.js', 'stacks.js', 'flame_tree.js', 'flame.js']
page_parts = {
  'page_html.inc': ['head.html', 'page.html'],
  'diff_html.inc': ['head.html', 'diff.html'],
  'page_css.inc': ['colours.css', 'page.css'],
  'summary_css.inc': ['colours.css', 'summary.css'],
  'diff_js.inc': flame_modules + ['diff.js'],
  'page_js.inc': flame_modules + [
    'intervals.js',
    'recording.js',
    'threads.js',
    'selection.js',
    'rows.js',
    'painter.js',
    'describe.js',
    'timeline.js',
    'panel.js',
    'story.js',
    'profiles.js',
    'where_time_went.js',
    'page.js',
  ],
}
as_bytes = 'sed "/^import /d; s/^export //" "$@" | od -An -v -tu1 | sed "s/[0-9][0-9]*/&,/g"'
embedded = []
foreach name, parts : page_parts
  paths = []
  foreach part : parts
    paths += files(page / part)
  endforeach
  embedded += custom_target(
    input: paths,
    output: name,
    command: ['sh', '-c', as_bytes, 'sh', '@INPUT@'],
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
    'html/diff_page.c',
    'html/html.c',
    'html/html_data.c',
    'html/html_lanes.c',
    'html/html_marks.c',
    'html/html_moments.c',
    'html/html_samples.c',
    'html/html_stacks.c',
    'html/html_stories.c',
    'html/html_template.c',
    'html/html_waits.c',
    'html/html_windows.c',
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
