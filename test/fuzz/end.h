// One QP under attack, with the program that posts to it and accounts for each request.
#pragma once

#include <deque>
#include <map>

#include "test/fuzz/guarded_memory.h"
#include "test/support/post.h"

namespace uroce::fuzz {

/// The group that UD QPs attach to.
inline const IpAddress kGroup = IpAddress::from_v4({239, 1, 2, 3});

class End {
 public:
  End(test::Host& its_host, const test::QpConfig& settings, bool shares_receives);

  /// Flushes what was posted, and goes through RESET to `state`.
  void connect(const End& peer, ibv_qp_state state = IBV_QPS_RTS);
  void post_request(Input& input, const End& peer);
  void post_receive(Input& input);
  /// A control verb in mid-traffic.
  void disturb(Input& input, const End& peer);

  /// Fails on a completion that is doubled, out of order or too long.
  void reap();
  /// Whether the send queue still owes a completion, and is in a state to give it.
  [[nodiscard]] bool is_busy() const;
  /// Moves to ERR, and fails unless all that was posted has then completed.
  void flush();

  /// A length at which something changes, such as the number of packets.
  [[nodiscard]] uint32_t some_size(Input& input) const;
  [[nodiscard]] uint32_t mtu() const { return 128U << config.mtu; }
  [[nodiscard]] uint32_t srq_number() const;

  test::Host& host;
  GuardedMemory memory;
  test::QpConfig config;
  ibv_qp* qp;

 private:
  struct Posted {
    uint64_t id;
    bool signalled;
  };

  void submit(test::Request request);
  void load_alternate_path(const End& peer) const;

  ibv_cq* receive_cq_;
  ibv_srq* srq_ = nullptr;
  ibv_ah* ah_ = nullptr;
  uint64_t last_id_ = 0;
  std::deque<Posted> requests_;
  /// Their lengths, by id.
  std::map<uint64_t, uint32_t> receives_;
};

}  // namespace uroce::fuzz
