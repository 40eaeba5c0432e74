// The receiving half of a reliable requester. It takes ACKs, NAKs, responses and timeouts,
// completes requests in order, and goes back to resend when recovery has no better plan.
#pragma once

#include "roce/recovery/recovery.h"

namespace uroce::roce {

class Completer {
 public:
  Completer(Context& context, Qp& qp) : context_(context), qp_(qp), state_(qp.requester) {}

  /// Takes an ACK, a NAK or a response.
  static void receive(Context& context, Qp& qp, const wire::Packet& packet);

  /// Most of a long READ completes nothing and restarts no timer. False if this Middle packet
  /// might, so that receive() must take it.
  bool place_middle(const wire::Packet& packet);

  /// The QP's wake-up time has come, which may be before its deadline.
  void on_timer();

  /// Sends everything that is unacknowledged again.
  void go_back(recovery::GoBack why);

  // Recovery calls these two with what it has held behind a missing response.
  void receive_response(const wire::Packet& packet);
  /// The peer has executed all before `end`. False if that includes a request whose response is
  /// missing.
  bool acknowledge_before(Psn end);

 private:
  /// For calls that are not inlined. They get a copy, so that this object can stay in registers.
  [[nodiscard]] Completer copy() const { return *this; }

  void take(const wire::Packet& packet);
  void receive_report(const wire::Packet& packet);
  void receive_ack(Psn psn, uint8_t syndrome);
  void receive_nak(Psn psn, uint8_t syndrome);
  void receive_rnr_nak(Psn psn, uint8_t timer_code);
  Cause place_response(const SendRequest& request, const wire::Packet& packet);
  /// `length` is that of the whole response.
  Cause place_read_response(const SendRequest& request, const wire::Packet& packet,
                            uint32_t length);
  [[nodiscard]] uint32_t longest_overlap() const {
    return recovery::is_selective(qp_) ? wire::kLongestOverlap : 0;
  }

  void note_progress(Psn from);
  void restart_ack_timeout();
  void resume_requester(recovery::HostDelay host_delay);
  void take_credits(uint8_t syndrome);
  void response_was_lost(Psn reached);
  void request_was_lost();
  void retry(Cause if_exhausted, recovery::GoBack why);
  [[nodiscard]] Cause cause_of_timeout() const;

  Context& context_;
  Qp& qp_;
  RequesterState& state_;
};

}  // namespace uroce::roce
