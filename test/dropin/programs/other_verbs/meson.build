other_verbs = shared_library('ibverbs', 'library.c',
  link_args: '-Wl,--version-script=' + meson.current_source_dir() / 'library.map',
  link_depends: 'library.map',
  soversion: 1,
)
dropin_programs += executable('links-other-verbs', 'links.c', link_with: other_verbs)
dropin_programs += executable('opens-other-verbs', 'opens.c',
  build_rpath: '$ORIGIN',
  kwargs: program_options,
)
