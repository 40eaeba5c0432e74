// Verbs objects that free themselves, and verbs that throw with the library's error message.
#pragma once

#include <memory>
#include <span>

#include "app/testpmd/base/provider.h"
#include "roce/base/bytes.h"

namespace uroce::testpmd {

template <auto kRelease>
struct Releaser {
  void operator()(auto* object) const { kRelease(object); }
};

template <class T, auto kRelease>
using Handle = std::unique_ptr<T, Releaser<kRelease>>;

/// A Handle whose function is that of a Provider.
template <class T>
using Owned = std::unique_ptr<T, int (*)(T*)>;

using Cq = Handle<ibv_cq, uroce_destroy_cq>;
using Mr = Handle<ibv_mr, uroce_dereg_mr>;
using Qp = Handle<ibv_qp, uroce_destroy_qp>;

/// Provider::check() for a call to uroce.
auto must(auto result, std::string_view action) { return Provider{}.check(result, action); }

/// Throws an Error that explains a failed completion: ETIMEDOUT if the peer did not answer.
[[noreturn]] void fail_completion(const ibv_wc& completion);

[[noreturn]] void fail_data_verb(std::string_view action, int error);

inline void post_send(ibv_qp* qp, ibv_send_wr& first) {
  ibv_send_wr* bad = nullptr;
  if (const int error = ibv_post_send(qp, &first, &bad)) fail_data_verb("post a request", error);
}

/// Posts to the SRQ, or to the QP if that is null.
inline void post_receive(ibv_qp* qp, ibv_recv_wr& first, ibv_srq* srq = nullptr) {
  ibv_recv_wr* bad = nullptr;
  const int error = srq ? ibv_post_srq_recv(srq, &first, &bad) : ibv_post_recv(qp, &first, &bad);
  if (error != 0) fail_data_verb("post a receive", error);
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

inline constexpr uint32_t kDefaultQkey = 0x11111111;

constexpr uint32_t mtu_bytes(ibv_mtu mtu) { return 128U << mtu; }

/// The attributes that ibv_modify_qp requires to move a QP of this type to INIT, RTR or RTS.
int required_mask(ibv_qp_type type, ibv_qp_state state);

/// An RC, UC or UD QP in INIT. `number` 0 leaves the choice to the device.
Qp create_qp(ibv_pd* pd, ibv_qp_init_attr_ex init, uint32_t number = 0);

/// Moves the QP to RTS. It retries after RNR NAKs for ever.
void connect_qp(ibv_qp* qp, ibv_qp_attr attr);

}  // namespace uroce::testpmd
