packet_codec = static_library('packet-codec', 'codec.cpp', 'packet.cpp',
  dependencies: [test_flags, wire, verbs_headers],
)

test('packets',
  executable('test-packets',
    'ack_rule_test.cpp',
    'burst_test.cpp',
    'busy_peer_test.cpp',
    'congestion_test.cpp',
    'credits_test.cpp',
    'framing_test.cpp',
    'junk_test.cpp',
    'mid_burst_test.cpp',
    'neighbour_test.cpp',
    'pair_test.cpp',
    'prediction_test.cpp',
    'read_cache_test.cpp',
    'recovery_test.cpp',
    'repair_test.cpp',
    'replay_test.cpp',
    'requester_test.cpp',
    'responder_errors_test.cpp',
    'responder_test.cpp',
    'sack_test.cpp',
    'script.cpp',
    'timer_wheel_test.cpp',
    'unreliable_test.cpp',
    link_with: packet_codec,
    dependencies: [verbs, world],
  ),
  protocol: 'tap',
  suite: 'sim',
  timeout: 120,
)

# Under a sanitizer it takes minutes. The smaller incast of test-packets runs there.
if get_option('b_sanitize') == 'none'
  test('incast', executable('test-incast', 'incast_test.cpp', dependencies: [verbs, world]),
    protocol: 'tap',
    suite: 'sim',
    timeout: 120,
  )
endif
