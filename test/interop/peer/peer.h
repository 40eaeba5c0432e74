// One end of a test: a device, a stretch of registered memory and one QP at a time.
#pragma once

#include <chrono>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "test/interop/peer/stack.h"

namespace uroce::interop {

/// For a call that returns 0 or an object if all is well.
inline void must(int result, const char* doing) {
  if (result > 0) errno = result;
  if (result != 0) refuse(errno, doing, ": ", stack::last_error());
}
template <class Object>
Object* must(Object* object, const char* doing) {
  must(object ? 0 : -1, doing);
  return object;
}

template <auto destroy>
struct Destroyer {
  void operator()(auto* object) const { destroy(object); }
};
template <class Object, auto destroy>
using Owned = std::unique_ptr<Object, Destroyer<destroy>>;

/// Each public method is an order; peer.py says what they take and answer.
class Peer {
 public:
  [[nodiscard]] ibv_context* context() const { return context_; }

  // memory.cpp
  void open(Order& order);
  void region(Order& order);
  void fill(Order& order);
  void sum(Order& order);
  void peek(Order& order);
  void poke(Order& order);
  void counters(Order& order);

  // queue_pair.cpp
  void create(Order& order);
  void connect(Order& order);
  void route(Order& order);
  void route_back(Order& order);
  void attach(Order& order);
  void receive(Order& order);
  void post(Order& order);
  void wait(Order& order);
  void state(Order& order);
  void clear(Order& order);

  // connection.cpp
  void listen(Order& order);
  void resolve(Order& order);
  void resolve_route(Order& order);
  void event(Order& order);
  void request(Order& order);
  void accept(Order& order);
  void reject(Order& order);
  void disconnect(Order& order);
  void join(Order& order);

 private:
  using CmId = Owned<rdma_cm_id, CM(destroy_id)>;

  std::span<uint8_t> range(const Order& order);
  ibv_sge buffer(const Order& order);
  [[nodiscard]] ibv_qp* qp() const;
  [[nodiscard]] rdma_cm_id* id() const;
  CmId make_id(const Order& order);

  /// Rests until `happened` holds, or for the order's `milliseconds`.
  bool await(const Order& order, const auto& happened) {
    using Clock = std::chrono::steady_clock;
    const auto deadline = Clock::now() + std::chrono::milliseconds(order.number("milliseconds"));
    while (!happened()) {
      if (Clock::now() > deadline) return false;
      stack::rest(context_);
    }
    return true;
  }

  ibv_context* context_ = nullptr;
  rdma_event_channel* channel_ = nullptr;
  std::vector<uint8_t> memory_;
  Owned<ibv_pd, VERB(dealloc_pd)> pd_;
  Owned<ibv_mr, VERB(dereg_mr)> whole_;
  Owned<ibv_mr, VERB(dereg_mr)> part_;
  Owned<ibv_cq, VERB(destroy_cq)> cq_;
  Owned<ibv_ah, VERB(destroy_ah)> ah_;
  Owned<ibv_qp, VERB(destroy_qp)> own_qp_;  ///< none while the QP is id_'s
  CmId listener_;
  CmId id_;
  std::vector<ibv_gid> groups_;
  ibv_wc last_completion_{};
};

/// Bytes travel as hexadecimal digits.
std::string to_hex(std::span<const uint8_t> bytes);
std::vector<uint8_t> from_hex(const std::string& digits);

}  // namespace uroce::interop
