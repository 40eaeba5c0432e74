base_sources = files(
  'boundary.cpp',
  'event_fd.cpp',
  'log.cpp',
)
