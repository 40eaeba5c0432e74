app_options_sources = files(
  'command_line.cpp',
  'eal_arguments.cpp',
  'parse.cpp',
  'port_options.cpp',
  'words.cpp',
)
cli11 = dependency('CLI11', include_type: 'system')

if not with_dpdk
  subdir_done()
endif

# Free of DPDK.
app_options = declare_dependency(
  link_with: static_library('app_options', app_options_sources,
    cpp_args: define_version,
    include_directories: includes,
    dependencies: [cli11, verbs_headers],
  ),
  include_directories: includes,
  dependencies: verbs_headers,
)

app_eal_lib = static_library('app_eal', 'eal.cpp', dependencies: [app_options, dpdk])
app_eal = declare_dependency(link_with: app_eal_lib, dependencies: [app_options, dpdk])
