#pragma once

#include <deque>

#include "app/testpmd/base/clock.h"
#include "app/testpmd/control/message.h"

namespace uroce::testpmd {

/// An RC QP beside the traffic that carries the control messages, and notices a silent peer.
class Channel {
 public:
  /// The peer counts as gone once it has been silent for `timeout`.
  Channel(const Device& device, Interval timeout);

  [[nodiscard]] uint32_t qp_number() const { return qp_->qp_num; }

  /// The path MTU, timeout and retry count are the channel's own.
  void connect(ibv_qp_attr attr);
  [[nodiscard]] const ibv_ah_attr& path() const { return path_; }

  void send(Message message);

  /// Drives the device, and returns a message if one has come. Throws Error, with ETIMEDOUT if the
  /// peer is silent.
  std::optional<Message> receive(Instant now);

  /// Whether the peer has acknowledged all that was sent.
  [[nodiscard]] bool delivered() const { return unacknowledged_.empty(); }

  /// The longest that a lost message waits to be sent again.
  [[nodiscard]] Interval resend_interval() const;

 private:
  void post_oldest();
  void expect_message(uint64_t slot);

  Interval timeout_;
  Buffer buffer_;
  Cq cq_;
  Qp qp_;
  ibv_ah_attr path_{};
  /// The oldest is in flight.
  std::deque<std::string> unacknowledged_;
  Instant last_heard_;
  Instant last_sent_;
};

}  // namespace uroce::testpmd
