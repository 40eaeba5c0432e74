recovery_sources = files(
  'congestion.cpp',
  'dcqcn.cpp',
  'delay_window.cpp',
  'held_packets.cpp',
  'recovery.cpp',
  'reordering.cpp',
  'retransmitter.cpp',
)
