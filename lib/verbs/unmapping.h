// Keeps a key from reaching whatever is mapped at its region's address later.
//
// A NIC pins a region's pages, so it can only ever reach those. Here each range that the program
// unmaps becomes a hole in the regions over it, where every access fails. The rest of each region
// goes on working, which registration caches rely on.
#pragma once

#include <boost/intrusive/set_hook.hpp>

#include "roce/resource/keys.h"

namespace uroce::lib {

class Device;

/// Lists a region for Unmapping to find. Its functions need the device's lock.
class UnmapWatch {
 public:
  UnmapWatch(Device& of_device, roce::KeyEntry& watched);
  UnmapWatch(const UnmapWatch&) = delete;
  UnmapWatch& operator=(const UnmapWatch&) = delete;
  ~UnmapWatch();

  Device& device;
  roce::KeyEntry& region;
  boost::intrusive::set_member_hook<> hook;
};

/// The loss of a range of this process's pages, to the regions of every device.
///
/// Allocators and signal handlers unmap memory while their thread holds any lock, even a device's.
/// So nothing here calls the allocator, and no wait lasts more than a second.
class Unmapping {
 public:
  /// Makes the holes. An engine that has checked a key already may still use it.
  Unmapping(const void* address, size_t length) noexcept;

  /// Waits until none does. After that the pages may be replaced.
  void wait_for_engines() const noexcept;

  /// Closes the holes again, if the pages stayed after all.
  void cancel() const noexcept;

 private:
  uintptr_t start_;
  uintptr_t end_;
  /// Marks the holes that this made, and is 0 if it made none.
  uint64_t serial_ = 0;
};

}  // namespace uroce::lib
