// The link through UDP sockets.
#pragma once

#include "pmd/port.h"
#include "pmd/udp/receiver.h"
#include "pmd/udp/sender.h"

namespace uroce::udp {

class SocketLink final : public wire::Link {
 public:
  /// `socket` is from open_receive_socket(). Throws Error.
  SocketLink(const Endpoint& endpoint, const Options& options, Descriptor socket,
             Counters& counters);

  std::span<const wire::RxFrame> receive(Time now) override;
  [[nodiscard]] bool has_more() const override { return receiver_.has_datagrams(); }
  std::span<wire::TxFrame> reserve() override { return sender_.reserve(); }
  void transmit(size_t count, Time now) override;
  void allow_holding() override { may_hold_ = true; }
  void flush(Time now) override { sender_.flush(now); }

  /// As Port::rest().
  pmd::Rest rest(Time now);
  /// Ends a rest.
  void wake();
  /// Makes a rest also end when `other` is readable. Throws Error.
  void watch(const Descriptor& other) { poller_.add(other, {Poller::Kind::other}, EPOLLIN); }

  UdpNetwork& network() { return network_; }
  Receiver& receiver() { return receiver_; }
  [[nodiscard]] const Descriptor& socket() const { return socket_; }

 private:
  void handle_events(Time now);

  Descriptor socket_;
  Descriptor wakeup_;
  Poller poller_;
  UdpNetwork network_;
  Receiver receiver_;
  Sender sender_;
  Time next_events_{};
  bool may_hold_ = false;
  bool network_is_stale_ = false;
  /// The unicast socket and the groups' take turns, so that neither can starve the other.
  bool groups_turn_ = false;
};

}  // namespace uroce::udp
