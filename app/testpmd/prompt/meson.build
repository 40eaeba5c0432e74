prompt_needs = [
  testpmd_parts,
  dependency('boost'),
  dependency('libedit', include_type: 'system'),
  pmd_capture,
]
prompt_library = {'implicit_include_directories': false, 'dependencies': prompt_needs}

# The language, the frames and the fault rules call no device.
prompt_core = static_library('prompt-core',
  'frames/faults.cpp',
  'frames/frame.cpp',
  'language/help.cpp',
  'language/lines.cpp',
  'language/parameter.cpp',
  'language/parser.cpp',
  'language/words.cpp',
  kwargs: prompt_library,
)
# The tables of commands take long to optimise, and gain nothing by it.
prompt_commands = static_library('prompt',
  'checks.cpp',
  'commands/commands.cpp',
  'commands/connection_commands.cpp',
  'commands/fault_commands.cpp',
  'commands/frame_commands.cpp',
  'commands/memory_commands.cpp',
  'commands/object_commands.cpp',
  'commands/port_commands.cpp',
  'commands/post_commands.cpp',
  'commands/qp_attributes.cpp',
  'commands/qp_commands.cpp',
  'commands/script_commands.cpp',
  'commands/traffic_commands.cpp',
  'frames/frame_hook.cpp',
  'node/connector.cpp',
  'node/node.cpp',
  'node/objects.cpp',
  'prompt.cpp',
  'session.cpp',
  'session_lines.cpp',
  'terminal.cpp',
  cpp_args: '-Og',
  kwargs: prompt_library,
)
prompt = declare_dependency(link_with: [prompt_commands, prompt_core], dependencies: prompt_needs)
