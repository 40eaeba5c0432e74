// The device's limits, and how much of each is in use.
#pragma once

#include <uroce/device.h>

#include <string_view>

#include "roce/base/error.h"

namespace uroce::lib {

/// Sets the limit that ibv_query_device() calls `name`. Throws EINVAL if there is none, or if
/// `value` is over the device's own.
void lower_limit(uroce_limits& limits, std::string_view name, uint64_t value);

class Quota {
 public:
  using Field = uint32_t uroce_limits::*;

  /// The fields of `lower` that are not 0 replace the device's own limits. It may be null.
  explicit Quota(const uroce_limits* lower);

  [[nodiscard]] const uroce_limits& limits() const { return limits_; }
  [[nodiscard]] const uroce_limits& used() const { return used_; }

  /// Throws ENOMEM, naming the limit, if none is left.
  void take(Field field);
  void give_back(Field field) noexcept { --(used_.*field); }

  void take_device_memory(uint64_t size);
  void give_back_device_memory(uint64_t size) noexcept { used_.dm_size -= size; }

  /// Throws EINVAL if `value`, which the program calls `name`, is over the limit.
  void check(std::string_view name, uint64_t value, Field field) const;

 private:
  uroce_limits limits_;
  uroce_limits used_{};
};

}  // namespace uroce::lib
