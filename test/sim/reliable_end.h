// One end of an RC or XRC connection. The peer executes requests in order, so each one's result
// is known when it is posted.
#pragma once

#include "test/sim/endpoint.h"

namespace uroce::sim {

class ReliableEnd final : public Endpoint {
 public:
  using Endpoint::Endpoint;

  /// Posts a batch out of `budget`. True if it posted, or could have.
  bool post_some(uint32_t& budget);

  // Mishaps. Each returns false if it cannot happen just now.
  bool post_bad_access();
  bool post_oversized_send();
  bool revoke_target();
  bool revoke_local();
  bool revoke_receive();

  /// Every SEND that has succeeded has been seen by the peer.
  [[nodiscard]] bool delivered() const {
    return peer->vanished() || peer->arrived_ >= acknowledged_;
  }

  ReliableEnd* peer = nullptr;
  /// Frames on the old path are dropped after a migration, even by a network that loses none.
  bool has_alternate_path = false;

 private:
  [[nodiscard]] bool explains(const Work& work, ibv_wc_status status) const override;
  void receive(const ibv_wc& wc, const Inbox& inbox, const Scatter& memory) override;
  Work marker() override;

  Work draw_request();
  Work begin(ibv_wr_opcode opcode, uint32_t length);
  Work send(ibv_wr_opcode opcode);
  Work write(ibv_wr_opcode opcode);
  Work read();
  Work atomic(ibv_wr_opcode opcode);
  Work atomic_write();
  Work flush();
  Work bind();
  void close_unused_window();

  uint32_t draw_length() {
    return run.scenario.draw_length(run.dice, run.scenario.longest_message);
  }
  Data load_or_forward(Work& work);
  /// Picks where the request goes in the peer's memory, and returns the offset in its target.
  uint32_t aim(Work& work, uint32_t alignment = 1);
  void fence_behind_reads(Work& work) const;
  Promise promise_write(Work& work, uint32_t offset, Bytes data) const;
  void announce(Work& work, Message message);
  void post_bad_request(Work work, ibv_wc_status status);

  /// The last block of the peer's that a request went to, or a window that the peer has opened.
  BlockPtr target_;
  /// A window of the peer's that has been closed, over a region that is still registered.
  BlockPtr closed_window_;
  std::vector<BlockPtr> own_windows_;
  /// A bad request is in the queue, so nothing behind it may have any effect.
  bool has_bad_request_ = false;
  /// The one error that a receive here may end with.
  std::optional<ibv_wc_status> receive_excuse_;

  std::deque<Message> expected_;
  uint64_t arrived_ = 0;
  uint64_t acknowledged_ = 0;
};

}  // namespace uroce::sim
