base_sources = files(
  'boundary.cpp',
  'event_fd.cpp',
  'fault_handler.cpp',
  'log.cpp',
)
