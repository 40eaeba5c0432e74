// A receive queue, a QP's own or shared, and the checks on what leaves it.
#pragma once

#include <deque>
#include <map>

#include "test/sim/memory.h"

namespace uroce::sim {

/// Marks the id of a receive, since a failed completion has no opcode.
inline constexpr uint64_t kReceiveBit = uint64_t{1} << 63;

class Inbox {
 public:
  struct Queue {
    /// One of the two.
    ibv_qp* qp = nullptr;
    ibv_srq* srq = nullptr;
    uint32_t depth = 0;
    uint32_t sges = 0;
  };

  Inbox(Run& run, Memory& memory, const Queue& queue) : run_(run), memory_(memory), queue_(queue) {}

  [[nodiscard]] ibv_srq* srq() const { return queue_.srq; }
  [[nodiscard]] size_t posted() const { return posted_.size(); }
  [[nodiscard]] bool holds(uint64_t id) const { return posted_.contains(id); }

  /// A receive of `size` bytes is to be posted, now or late.
  void request(uint32_t size) { requested_.push_back(size); }
  /// Requests as many as the queue has room for.
  void request_all(uint32_t size);
  /// Posts the requested receives, unless the dice make it late. True if it could post any.
  bool post_requested();

  /// Checks that the receive completes once, and in order if the queue is a QP's own.
  Scatter take(uint64_t id);
  /// Deregisters part of a posted receive. False if there is none.
  bool revoke_one();

 private:
  Run& run_;
  Memory& memory_;
  Queue queue_;
  std::deque<uint32_t> requested_;
  std::map<uint64_t, Scatter> posted_;
};

}  // namespace uroce::sim
