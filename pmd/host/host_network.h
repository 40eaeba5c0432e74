// What every network behind a HostLink has, whether we are the host or the kernel is.
#pragma once

#include <mutex>
#include <unordered_map>

#include "pmd/host/adapter.h"
#include "pmd/host/address_table.h"
#include "pmd/host/counters.h"
#include "pmd/host/frame_queue.h"
#include "roce/wire/network.h"

namespace uroce::pmd {

/// A frame that has passed the MAC and VLAN checks, without its tag.
struct Frame {
  /// Its type is that of the payload.
  wire::Ethernet header;
  Bytes payload;
};

class HostNetwork : public wire::Network {
 public:
  [[nodiscard]] const wire::NetworkStatus& status() const final { return status_; }
  wire::NextHop next_hop(const IpAddress& source, const IpAddress& destination, Time now) final;
  [[nodiscard]] std::optional<IpAddress> source_for(const IpAddress& destination) final;
  void join(const IpAddress& group, Time now) final;
  void leave(const IpAddress& group, Time now) final;

  /// From here on several threads may call. Addresses and groups still change only while every link
  /// stands still, so links read those without the lock.
  void share() { is_shared_ = true; }
  void lock() final {
    if (is_shared_) mutex_.lock();
  }
  void unlock() final {
    if (is_shared_) mutex_.unlock();
  }

  [[nodiscard]] uint16_t vlan_id() const { return vlan_id_; }
  [[nodiscard]] const AddressTable& addresses() const { return addresses_; }
  [[nodiscard]] bool has_joined(const IpAddress& group) const { return joins_.contains(group); }

  /// Whether it has a timer due or frames to send. These two need no lock; the calls below do.
  [[nodiscard]] bool has_work(Time now) const { return now >= deadline() || has_outgoing(); }
  [[nodiscard]] bool has_outgoing() const { return has_outgoing_.load(std::memory_order_relaxed); }

  /// Takes a frame that is not RoCE.
  virtual void take(const Frame& frame, Time now) = 0;
  virtual void follow_adapter(const Adapter::State& state, Time now) = 0;

  /// Call it at deadline(). It sets the next deadline.
  virtual void run_timers(Time now) = 0;
  [[nodiscard]] Time deadline() const { return deadline_.load(std::memory_order_relaxed); }
  /// For a thread that sleeps. If it waits on `fd`, it can ignore the timers that only poll that
  /// descriptor, and `until` is the deadline of the rest.
  virtual Rest rest() { return {.until = deadline()}; }

  /// The network's own frames. They wait here, as the engine may hold the link's buffers.
  FrameQueue& outgoing() { return outgoing_; }
  /// Must be called after each change to outgoing().
  void note_outgoing() { has_outgoing_.store(!outgoing_.empty(), std::memory_order_relaxed); }

 protected:
  HostNetwork(const Adapter& adapter, uint16_t vlan_id, Counters& counters);

  // These two see only unicast destinations that are not our own.
  virtual wire::NextHop resolve(const IpAddress& source, const IpAddress& destination,
                                Time now) = 0;
  virtual std::optional<IpAddress> choose_source(const IpAddress& destination) = 0;

  // These two see only a group's first join and its last leave.
  virtual void subscribe(const IpAddress& group, Time now) = 0;
  virtual void unsubscribe(const IpAddress& group, Time now) = 0;

  /// Advances the epoch if `status` or the address table differs from what was last published.
  void publish(wire::NetworkStatus status);
  /// As publish(), when only the address table has changed. It cannot fail.
  void publish_addresses();
  AddressTable& address_table() { return addresses_; }
  Counters& counters() { return counters_; }
  void set_deadline(Time deadline) { deadline_.store(deadline, std::memory_order_relaxed); }

 private:
  struct GroupHash {
    size_t operator()(const IpAddress& group) const {
      return load<Be64>(group.bytes.data()) * 31 + load<Be64>(&group.bytes[8]);
    }
  };

  std::atomic<Time> deadline_ = kNever;
  std::atomic<bool> has_outgoing_ = false;
  bool is_shared_ = false;
  uint16_t vlan_id_;
  wire::NetworkStatus status_;
  AddressTable addresses_;
  Counters& counters_;
  std::unordered_map<IpAddress, uint32_t, GroupHash> joins_;
  FrameQueue outgoing_;
  /// Recursive, since an engine holds it while it calls functions that also lock it.
  std::recursive_mutex mutex_;
};

}  // namespace uroce::pmd
