// Says why an RDMA program will not get the device, where its file and environment show it.
//
// These functions allocate nothing and take no lock, as they run between vfork() and exec.
#pragma once

namespace uroce::dropin {

enum class Lookup { as_given, in_path };

/// For a program that is about to be started with that environment.
void check_start(const char* program, Lookup lookup, char* const* environment) noexcept;

/// For the running program, when it looks for devices as libibverbs does.
void check_for_static_libibverbs() noexcept;

}  // namespace uroce::dropin
