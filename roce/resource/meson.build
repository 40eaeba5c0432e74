resource_sources = files(
  'address_vector.cpp',
  'cause.cpp',
  'completion_queue.cpp',
  'id_map.cpp',
  'id_table.cpp',
  'keys.cpp',
  'number_pool.cpp',
  'qp_state.cpp',
  'qp_table.cpp',
  'read_cache.cpp',
  'split_word.cpp',
)
