// What an engine needs to know of the IP network around it.
#pragma once

#include <atomic>
#include <optional>
#include <vector>

#include "roce/base/time.h"
#include "roce/wire/address.h"

namespace uroce::wire {

inline constexpr size_t kMaxAddresses = 256;

struct NetworkStatus {
  bool link_up = false;
  /// The largest IP packet.
  uint32_t mtu = 0;
  uint32_t megabits_per_second = 0;
  MacAddress mac;
  /// The kernel interface that has the same addresses, or 0.
  uint32_t interface_index = 0;
  /// The GID table. An address keeps its index; a free slot is all zeros.
  std::vector<IpAddress> addresses;
  /// How many bytes of packets may wait for the port before it drops some; 0 if it does not say.
  uint32_t receive_buffer = 0;
};

struct NextHop {
  enum class State : uint8_t {
    resolved,
    /// Being looked for; the epoch moves when that ends, either way.
    pending,
    /// There is no route, or nobody answered. The epoch moves when it is worth asking again.
    unreachable,
  };

  State state = State::unreachable;
  MacAddress mac;
  std::optional<uint16_t> vlan_id;
};

/// The engine's link must bring back the frames that are sent to the port's own MAC, and a copy
/// of those sent to a joined group. Only the engine's owner calls a network.
class Network {
 public:
  virtual ~Network() = default;

  /// Moves whenever the status or an answer of next_hop() may have changed, so that callers can
  /// keep both and compare one word. A network moves it also to learn which hops are still in use.
  [[nodiscard]] uint32_t epoch() const { return epoch_.load(std::memory_order_acquire); }

  [[nodiscard]] virtual const NetworkStatus& status() const = 0;

  /// Never blocks or throws. One of our own addresses resolves to our own MAC.
  virtual NextHop next_hop(const IpAddress& source, const IpAddress& destination, Time now) = 0;

  /// The local address from which to reach `destination`; none if there is no route.
  [[nodiscard]] virtual std::optional<IpAddress> source_for(const IpAddress& destination) = 0;

  /// The largest IP packet that the route carries, as far as is known. Never throws.
  [[nodiscard]] virtual uint32_t route_mtu(const IpAddress& /*source*/,
                                           const IpAddress& /*destination*/) const {
    return status().mtu;
  }

  /// Joins are counted: each needs a leave. Throws Error if the port refuses.
  virtual void join(const IpAddress& group, Time now) = 0;
  virtual void leave(const IpAddress& group, Time now) = 0;

  /// Takes the port down by command, whatever its link does: engines then neither send nor receive.
  void set_disabled(bool disabled) {
    if (is_disabled_.exchange(disabled) != disabled) advance_epoch();
  }
  [[nodiscard]] bool is_disabled() const { return is_disabled_; }

  /// On a port with several links, the status changes only within calls of the first engine. The
  /// others call nothing but status() and next_hop(), and those between these two.
  virtual void lock() {}
  virtual void unlock() {}

 protected:
  void advance_epoch() { ++epoch_; }

 private:
  std::atomic<uint32_t> epoch_ = 1;
  std::atomic<bool> is_disabled_ = false;
};

}  // namespace uroce::wire
