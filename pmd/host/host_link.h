// The link that an engine sees: RoCE frames for this host come up, all else goes to the network,
// and what we send to ourselves comes back.
#pragma once

#include "pmd/host/addressing.h"
#include "pmd/host/host_network.h"
#include "pmd/host/impairment.h"

namespace uroce::pmd {

class HostLink final : public wire::Link {
 public:
  /// Of the links that share a network, only the first tells it of the adapter's state.
  HostLink(Adapter& adapter, HostNetwork& network, Counters& counters, Time now,
           bool is_first = true);

  std::span<const wire::RxFrame> receive(Time now) override;
  std::span<wire::TxFrame> reserve() override;
  void transmit(size_t count, Time now) override;

  /// Throws Error if a rate is no probability.
  void impair(const Impairment& impairment);
  /// Brings the stage into the path, for as long as it then has work.
  HookedLink& hooked() {
    lower_ = &impaired_;
    return impaired_.hooked();
  }

  /// Whether receive() has frames to pass on, even if none arrives.
  [[nodiscard]] bool holds_frames() const { return !looped_.empty() || impaired_.holds_frames(); }

  /// Tells the network of the adapter's state at once. receive() does so too.
  void follow_adapter(Time now);

 private:
  std::span<const wire::RxFrame> receive_from_adapter(Time now);
  std::span<const wire::RxFrame> receive_with_loopback(Time now);
  /// Returns the frames that are for the engine, and lets the network take the others and do its
  /// work.
  std::span<const wire::RxFrame> sift(std::span<const wire::RxFrame> frames, Time now);
  [[nodiscard]] bool has_network_work(Time now) const {
    return network_.has_work(now) || lower_ != &adapter_;
  }
  bool is_for_engine(const wire::RxFrame& frame, Time now);
  bool drop(Counter reason);
  void give_to_network(const Frame& frame, Time now);
  void run_network(Time now);
  void transmit_to_wire(size_t count, Time now);
  void loop_back_and_transmit(size_t count, Time now);

  Adapter& adapter_;
  HostNetwork& network_;
  Counters& counters_;
  /// In the first link this is the network's status, which only that link changes. In the other
  /// links it is `own_status_`.
  const wire::NetworkStatus& status_;
  /// The adapter, or the impairment stage while that has work.
  wire::Link* lower_;
  uint32_t followed_serial_ = UINT32_MAX;
  /// The network's epoch when `last_` was taken.
  uint32_t last_epoch_ = 0;
  /// Of the last frame for one of our addresses.
  Addressing last_;
  wire::TxFrame* reserved_ = nullptr;
  /// How many frames at the front of `looped_` the engine is reading.
  size_t lent_ = 0;
  FrameQueue looped_;
  std::array<wire::RxFrame, wire::kBurstSize> burst_;
  ImpairedLink impaired_;
  wire::NetworkStatus own_status_;
};

}  // namespace uroce::pmd
