fuzz_support = declare_dependency(
  link_with: [
    static_library('fuzz-support',
      'end.cpp',
      'forgery.cpp',
      'guarded_memory.cpp',
      'target.cpp',
      dependencies: verbs,
    ),
    packet_codec,
    world_lib,
  ],
  dependencies: verbs,
)

fuzz_targets = {
  'cm': declare_dependency(link_with: cm_program_lib),
  'frames': [],
  'host': declare_dependency(
    link_with: pmd_frames,
    sources: '../unit/pmd/virtual_host.cpp',
    dependencies: pmd_host,
  ),
  'prompt': prompt,
  'sack': [],
  'shared': declare_dependency(
    link_with: cm_program_lib,
    sources: 'rogue.cpp',
    dependencies: shared,
  ),
}

# scripts/fuzz builds these, with Clang.
foreach name, more : fuzz_targets
  executable('fuzz-' + name, 'libfuzzer.cpp', name + '_target.cpp',
    dependencies: [fuzz_support, more],
    link_args: '-fsanitize=fuzzer',
    build_by_default: false,
  )
endforeach

replayed = []
foreach name, more : fuzz_targets
  replayed += declare_dependency(sources: name + '_target.cpp', dependencies: more)
endforeach

test('fuzz-replay',
  executable('test-fuzz-replay', 'replay_test.cpp',
    cpp_args: '-DUROCE_FINDS="@0@"'.format(meson.current_source_dir() / 'finds'),
    dependencies: [check, fuzz_support, replayed],
  ),
  protocol: 'tap',
  suite: 'sim',
  timeout: 120,
)
