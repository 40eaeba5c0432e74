// A device whose port brings every frame back. Unlike the simulated world it may be used from
// several threads, and it allocates nothing once it is open.
#pragma once

#include "test/support/post.h"

namespace uroce::test {

/// Its clock moves by a microsecond at each reading, so one thread's run repeats exactly.
/// Throws Error.
Owned<ibv_context> open_loopback(uroce_device_attr attr = {});

/// The port's IPv4 address.
IpAddress loopback_address();

/// A loopback device with a PD and a CQ.
struct Loopback {
  explicit Loopback(const uroce_device_attr& attr = {}, int cq_entries = 4096);

  /// Leaves it in RESET. Not for XRC.
  [[nodiscard]] ibv_qp* create_qp(const QpConfig& config = {}, Where where = {}) const;
  [[nodiscard]] QpPair connected_pair(const QpConfig& config = {}, Where where = {}) const;
  [[nodiscard]] ibv_mr* reg(void* address, size_t length, int access = kFullAccess) const;

  /// Polls `cq`, unless another is given, until a completion comes.
  ibv_wc completion(ibv_cq* from = nullptr, Where where = {}) const;
  /// The same, and fails unless it is a success.
  ibv_wc success(ibv_cq* from = nullptr, Where where = {}) const;

  Owned<ibv_context> device;
  ibv_context* context;
  ibv_pd* pd;
  ibv_cq* cq;
};

inline ibv_sge sge_of(const ibv_mr* mr, size_t offset, uint32_t length) {
  return {reinterpret_cast<uintptr_t>(mr->addr) + offset, length, mr->lkey};
}

inline Remote remote_of(const ibv_mr* mr, size_t offset = 0) {
  return {reinterpret_cast<uintptr_t>(mr->addr) + offset, mr->rkey};
}

uroce_limits limits_of(ibv_context* context);
uroce_limits use_of(ibv_context* context);

}  // namespace uroce::test
