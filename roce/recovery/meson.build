recovery_sources = files(
  'admission.cpp',
  'agreement.cpp',
  'controller.cpp',
  'dcqcn.cpp',
  'ecn.cpp',
  'loss_detection.cpp',
  'recovery.cpp',
  'reorder_buffer.cpp',
  'reordering.cpp',
  'response_pacer.cpp',
  'scoreboard.cpp',
)
