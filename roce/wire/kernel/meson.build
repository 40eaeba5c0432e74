# Each kernel's instruction set. choice.cpp asks the CPU before one is called.
kernel_flags = {
  'x86_64': {
    'vpclmulqdq-512': ['-mpclmul', '-mvpclmulqdq', '-mavx512bw', '-mavx512vl', '-mprfchw'],
    'vpclmulqdq-256': ['-mpclmul', '-mvpclmulqdq', '-mavx2', '-mno-avx512f', '-mprfchw'],
    'pclmulqdq-avx2': ['-mpclmul', '-mno-vpclmulqdq', '-mavx2', '-mno-avx512f'],
    'pclmulqdq': ['-mpclmul', '-mno-vpclmulqdq', '-msse4.1'],
    'isa-l': ['-DUROCE_KERNEL_ISAL'],
  },
  # An outlined atomic would fault outside the guarded function.
  'aarch64': {
    'pmull': ['-march=armv8-a+crypto', '-mno-outline-atomics'],
    'isa-l': ['-DUROCE_KERNEL_ISAL', '-mno-outline-atomics'],
  },
}
if host_machine.cpu_family() not in kernel_flags
  error('uroce runs on x86-64 and Arm64 only')
endif

kernel_objects = []
foreach name, flags : kernel_flags[host_machine.cpu_family()]
  kernel_objects += static_library(name, 'kernel.cpp',
    cpp_args: [
      flags,
      '-DUROCE_KERNEL=' + name.underscorify(),
      '-DUROCE_KERNEL_NAME="@0@"'.format(name),
      # The fault handler unwinds from any instruction.
      '-fasynchronous-unwind-tables',
      # A program may race with the device, as it may with a NIC.
      '-fno-sanitize=thread',
    ],
    override_options: ['optimization=2', 'unity=off', 'b_lto=false'],
    include_directories: includes,
    implicit_include_directories: false,
    dependencies: isal,
  ).extract_all_objects(recursive: false)
endforeach
