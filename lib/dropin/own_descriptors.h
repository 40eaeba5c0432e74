// Keeps the library's descriptors from a program that closes or replaces descriptors which it did
// not open, as daemons do. Otherwise the library would go on to use the program's next file.
//
// Every Descriptor is protected. None is in a child of vfork(), which has its own table of
// descriptors and never uses the device.
#pragma once

#include <functional>
#include <optional>

namespace uroce::dropin {

/// Linux's default ceiling on descriptors.
inline constexpr unsigned kMostDescriptors = 1U << 20;

/// For one that DPDK opened. DPDK can still close it, and its number cannot change.
void protect_dpdk_descriptor(int fd) noexcept;

// These take no lock, and are safe in a signal handler for a descriptor of the program's.
bool is_own_descriptor(int fd) noexcept;
std::optional<unsigned> first_own_descriptor(unsigned first, unsigned last) noexcept;
/// `caller` is the address of the code that wants to close it.
bool may_close_descriptor(int fd, const void* caller) noexcept;

/// Moves our file to another number, and returns what `reuse` returns, which puts a file of the
/// program's under this one. Returns -1 and sets errno if ours cannot move.
int vacate_descriptor(int fd, const std::function<int()>& reuse) noexcept;

}  // namespace uroce::dropin
