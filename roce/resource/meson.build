resource_sources = files(
  'address_vector.cpp',
  'cause.cpp',
  'completion_queue.cpp',
  'id_table.cpp',
  'keys.cpp',
  'qp_state.cpp',
)
