recovery_sources = files(
  'admission.cpp',
  'agreement.cpp',
  'controller.cpp',
  'dcqcn.cpp',
  'ecn.cpp',
  'loss_detection.cpp',
  'loss_rate.cpp',
  'recovery.cpp',
  'reorder_buffer.cpp',
  'reordering.cpp',
  'response_pacer.cpp',
  'scoreboard.cpp',
)
