app_options_lib = static_library('app_options',
  'command_line.cpp',
  'eal_arguments.cpp',
  'parse.cpp',
  'port_options.cpp',
  'words.cpp',
  cpp_args: '-DUROCE_VERSION="@0@"'.format(meson.project_version()),
  include_directories: includes,
  dependencies: [dependency('CLI11', include_type: 'system'), verbs_headers],
  override_options: control_path_options,
)
# Free of DPDK.
app_options = declare_dependency(
  link_with: app_options_lib,
  include_directories: includes,
  dependencies: verbs_headers,
)

if not with_dpdk
  subdir_done()
endif

app_eal_lib = static_library('app_eal', 'eal.cpp', dependencies: [app_options, dpdk])
app_eal = declare_dependency(link_with: app_eal_lib, dependencies: [app_options, dpdk])
