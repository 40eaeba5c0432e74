// Verbs objects that free themselves, and verbs that throw the library's own account of a failure.
#pragma once

#include <uroce/uroce.h>

#include <memory>
#include <span>
#include <string_view>

#include "roce/base/bytes.h"

namespace uroce::testpmd {

template <auto kRelease>
struct Releaser {
  void operator()(auto* object) const { kRelease(object); }
};

template <class T, auto kRelease>
using Handle = std::unique_ptr<T, Releaser<kRelease>>;

using Cq = Handle<ibv_cq, uroce_destroy_cq>;
using Mr = Handle<ibv_mr, uroce_dereg_mr>;
using Qp = Handle<ibv_qp, uroce_destroy_qp>;

/// Throws "cannot `action`", and why.
[[noreturn]] void fail_to(std::string_view action);

template <class T>
T* must(T* object, std::string_view action) {
  if (object == nullptr) fail_to(action);
  return object;
}

inline void must(int status, std::string_view action) {
  if (status != 0) fail_to(action);
}

/// Throws an Error that explains a failed completion: ETIMEDOUT if the peer did not answer.
[[noreturn]] void fail_completion(const ibv_wc& completion);

[[noreturn]] void fail_data_verb(std::string_view action, int error);

inline void post_send(ibv_qp* qp, ibv_send_wr& first) {
  ibv_send_wr* bad = nullptr;
  if (const int error = ibv_post_send(qp, &first, &bad)) fail_data_verb("post a request", error);
}

inline void post_receive(ibv_qp* qp, ibv_recv_wr& first) {
  ibv_recv_wr* bad = nullptr;
  if (const int error = ibv_post_recv(qp, &first, &bad)) fail_data_verb("post a receive", error);
}

/// Drives the device, and returns the part of `room` that it filled, all with successes.
inline std::span<ibv_wc> poll_completions(ibv_cq* cq, std::span<ibv_wc> room) {
  const int count = ibv_poll_cq(cq, static_cast<int>(room.size()), room.data());
  if (count < 0) fail_data_verb("poll the completion queue", EOVERFLOW);
  for (const ibv_wc& completion : room.first(count)) {
    if (completion.status != IBV_WC_SUCCESS) fail_completion(completion);
  }
  return room.first(count);
}

/// Zeroed pages.
class Buffer {
 public:
  explicit Buffer(size_t size);

  /// For local use, which sge() needs.
  void register_in(ibv_pd* pd);

  [[nodiscard]] MutableBytes bytes() const { return {pages_.get(), pages_.get_deleter().size}; }

  [[nodiscard]] ibv_sge sge(uint64_t offset, uint32_t length) const {
    return {reinterpret_cast<uintptr_t>(pages_.get() + offset), length, mr_->lkey};
  }

 private:
  struct Unmapper {
    size_t size;
    void operator()(uint8_t* pages) const;
  };

  std::unique_ptr<uint8_t, Unmapper> pages_;
  Mr mr_;
};

/// All that it takes to bring a connected QP to RTS.
struct Connection {
  ibv_ah_attr path;
  uint32_t path_mtu;
  uint32_t remote_qp;
  uint32_t send_psn;
  uint32_t receive_psn;
  uint8_t timeout;
  uint8_t retry;
  uint8_t reads_in_flight;
};

/// An RC or UC QP in INIT. `number` 0 leaves the choice to the device.
Qp create_qp(ibv_pd* pd, ibv_cq* cq, ibv_qp_type type, ibv_qp_cap capacity, uint32_t number = 0);

void connect_qp(ibv_qp* qp, const Connection& connection);

constexpr uint32_t mtu_bytes(ibv_mtu mtu) { return 128U << mtu; }

}  // namespace uroce::testpmd
