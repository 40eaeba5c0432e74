device_sources = files(
  'async_events.cpp',
  'context.cpp',
  'deferred_call.cpp',
  'device.cpp',
  'device_name.cpp',
  'diagnostics.cpp',
  'event_dispatcher.cpp',
  'event_wait.cpp',
  'fork.cpp',
  'object.cpp',
  'progress.cpp',
  'quota.cpp',
)
