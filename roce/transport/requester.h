// Turns a QP's send queue into request packets, for every transport.
#pragma once

#include "roce/transport/engine.h"

namespace uroce::roce {

class Requester {
 public:
  Requester(Engine& engine, Qp& qp) : engine_(engine), qp_(qp), state_(qp.requester) {}

  /// Sends up to `quota` packets, for which the outbox has room, and asks for another turn if
  /// only that stopped it.
  void serve(uint32_t quota);

 private:
  Wait run(uint32_t quota);
  Wait step(SendRequest& request, bool ends_turn);
  Wait obstacle_to_sending();
  [[nodiscard]] uint32_t ack_interval() const;
  [[nodiscard]] bool asks_for_ack(uint32_t index) const;
  [[nodiscard]] uint32_t credits_left(uint32_t receives_used) const {
    if (!state_.credits_known) return UINT32_MAX;
    return std::max(static_cast<int32_t>(state_.receives_promised - receives_used), 0);
  }
  [[nodiscard]] Wait obstacle_to_beginning(const SendRequest& request) const;
  [[nodiscard]] Cause flaw_of(const SendRequest& request) const;
  void begin(SendRequest& request);
  Wait fail_in_turn(SendRequest& request, Cause cause);
  Wait run_locally(SendRequest& request);
  Cause send_packet(const SendRequest& request, bool ends_turn);
  void put_headers(const Draft& draft, const SendRequest& request, uint32_t offset,
                   uint32_t length) const;
  void note_sent(uint32_t psns, bool answer_expected);

  // requester_train.cpp
  bool may_send_train();
  /// Of the requests before `tail`. Returns how many packets went.
  uint32_t send_train(uint32_t quota, uint32_t tail);

  Engine& engine_;
  Qp& qp_;
  RequesterState& state_;
  /// How many PSNs may be open in this turn.
  uint32_t window_ = 0;
};

/// Raises SQ_DRAINED if the QP is in SQD, has just finished what it had begun, and was asked to.
void notice_drained(Engine& engine, Qp& qp);

/// Starts whichever of the probe's timer and the ACK timeout is not running.
void start_timers(Engine& engine, Qp& qp);

}  // namespace uroce::roce
