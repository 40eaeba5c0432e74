// One port of the simulated switch, with the network interface that is plugged into it.
#pragma once

#include <deque>
#include <map>
#include <memory>
#include <vector>

#include "pmd/port.h"
#include "roce/base/random.h"

namespace uroce::test {

class Fabric;

/// A whole Ethernet frame.
using Frame = std::vector<uint8_t>;

/// As a congested switch does, if the frame is ECN-capable.
void mark_congestion(Frame& frame);

/// Where each kind of address stands in every station's GID table.
enum Gid : uint8_t { kLinkLocalGid = 0, kIpv4Gid = 1, kIpv6Gid = 2 };

struct StationConfig {
  /// The largest IP packet. The default is the least that carries path MTU 4096.
  uint32_t mtu = 4192;
  uint32_t megabits_per_second = 100'000;
  /// The port tells its program four times that speed, as if the bottleneck lay further away.
  bool overstates_speed = false;
  /// Of the cable to the switch, so a frame between two stations takes both their latencies.
  Duration latency = std::chrono::microseconds(1);
  /// Frames that may wait for the cable before reserve() comes back empty.
  size_t tx_ring = 256;
  /// Of the switch's queue towards this station. A frame that does not fit is dropped.
  size_t queue_bytes = SIZE_MAX;
  /// The switch marks ECN-capable frames that find a longer queue than this: rarely at first, and
  /// all of them at four times the length.
  size_t marking_bytes = SIZE_MAX;
  /// The station sends with this tag, and takes only the frames that have it.
  std::optional<uint16_t> vlan_id;
  bool strips_vlan = false;
};

class Station final : public wire::Link, public wire::Network {
 public:
  /// Station `number` is 02:00:00:00:x:y, 198.18.x.y and 2001:db8::x:y.
  Station(Fabric& fabric, uint16_t number, const StationConfig& config);

  /// For lib::open_device(). The station outlives it.
  std::unique_ptr<pmd::Port> port();

  [[nodiscard]] const StationConfig& config() const { return config_; }
  [[nodiscard]] const MacAddress& mac() const { return status_.mac; }
  [[nodiscard]] IpAddress address(size_t gid = kIpv4Gid) const { return status_.addresses.at(gid); }
  [[nodiscard]] bool has_address(const IpAddress& address) const;
  [[nodiscard]] bool has_joined(const IpAddress& group) const { return groups_.contains(group); }

  void set_link_up(bool up);
  void set_mtu(uint32_t mtu);
  /// Grows the table if need be; all zeros frees the slot.
  void set_address(size_t gid, const IpAddress& address);
  /// Every station's address starts as resolved, and any other as unreachable.
  void set_neighbour(const IpAddress& address, wire::NextHop::State state);
  /// No reserve() gives more than this; 0 stops the port.
  void limit_bursts(size_t frames) { burst_limit_ = frames; }

  /// The thread loses its core for this long in its next receive(), after it has read the clock.
  void stall_next_receive(Duration stall) { stall_ = stall; }

  /// Puts a frame straight into the receive queue, past the switch, its filter and its faults.
  void inject(Frame frame, Duration delay = {});

  /// Takes a frame's room in the switch's queue towards this station, as other traffic does.
  /// Returns when it will have left the switch, unless it does not fit.
  std::optional<Time> queue_at_switch(size_t frame_size, Time at);
  [[nodiscard]] Duration time_on_cable(size_t frame_size) const;

  /// When a poll will next find something new here: a frame, or a change in the network.
  [[nodiscard]] Time next_news() const;

  std::span<const wire::RxFrame> receive(Time now) override;
  std::span<wire::TxFrame> reserve() override;
  void transmit(size_t count, Time now) override;

  [[nodiscard]] const wire::NetworkStatus& status() const override { return status_; }
  wire::NextHop next_hop(const IpAddress& source, const IpAddress& destination, Time now) override;
  std::optional<IpAddress> source_for(const IpAddress& destination) override;
  void join(const IpAddress& group, Time now) override;
  void leave(const IpAddress& group, Time now) override;

 private:
  friend class Fabric;

  /// Sends a frame down the cable from the switch, behind those that are already waiting for it.
  void forward(Frame frame, Time at);
  /// Returns when the frame has left the station.
  Time queue_for_cable(const Frame& frame, Time now);
  [[nodiscard]] size_t queued_bytes(Time at) const;
  [[nodiscard]] bool takes(const Frame& frame) const;
  wire::RxFrame present(Frame& frame) const;

  Fabric& fabric_;
  StationConfig config_;
  wire::NetworkStatus status_;
  uint32_t polled_epoch_ = 0;
  std::map<IpAddress, wire::NextHop::State> neighbours_;
  std::map<IpAddress, size_t> groups_;

  std::multimap<Time, Frame> arrivals_;
  Duration stall_{};
  Time downlink_free_;
  Random marking_;
  std::vector<Frame> received_;
  std::vector<wire::RxFrame> rx_burst_;

  std::deque<Time> departures_;
  size_t burst_limit_ = wire::kBurstSize;
  std::array<Frame, wire::kBurstSize> tx_buffers_;
  std::vector<wire::TxFrame> tx_burst_;
};

}  // namespace uroce::test
