// A device: a port, the engine on it, and the lock that says who owns them.
#pragma once

#include <functional>
#include <mutex>

#include "lib/event_fd.h"
#include "lib/locks.h"
#include "lib/quota.h"
#include "pmd/port.h"
#include "roce/transport/engine.h"

namespace uroce::lib {

class Context;
struct XrcDomain;

/// Something that lives beside the verbs on a device, such as the connection manager.
class Service {
 public:
  virtual ~Service() = default;
  virtual void append_counters(std::vector<pmd::NamedCount>& counts) const = 0;
};

class Device final : private roce::EventSink {
 public:
  Device(std::unique_ptr<pmd::Port> port, const uroce_device_attr& attr);
  Device(const Device&) = delete;
  Device& operator=(const Device&) = delete;
  ~Device() override;

  static Device& of(ibv_context* context);

  /// Makes the caller the engine's owner, with the engine up to date. A queue's own lock, if it is
  /// needed, comes first.
  [[nodiscard]] std::unique_lock<FairLock> lock();

  /// One step of the engine, unless another thread owns it.
  size_t poll() {
    const std::unique_lock owner(lock_, std::try_to_lock);
    if (!owner) return 0;
    polled_since_post_ = true;
    return engine_.poll(port_->now());
  }

  /// Tells the engine of newly posted requests.
  void ring(roce::Qp& qp) {
    const std::unique_lock owner(lock_, std::try_to_lock);
    if (!owner) return engine_.scheduler().ring_doorbell(qp);
    engine_.attend(qp);
    // The first post after a poll goes at once, for latency; the rest wait to share a burst.
    if (std::exchange(polled_since_post_, false)) engine_.transmit(port_->now());
  }

  /// Drives the engine until `take`, which runs under the lock, finds an event. Returns 0, or
  /// EAGAIN if the channel does not block, or EINTR.
  int wait(const EventFd& channel, const std::function<bool()>& take);

  // These never change.
  [[nodiscard]] bool has(uroce_device_flags flag) const { return (flags_ & flag) != 0; }
  [[nodiscard]] bool needs_locks() const { return !has(UROCE_DEVICE_SINGLE_THREADED); }
  [[nodiscard]] uint64_t seed() const { return seed_; }
  [[nodiscard]] const uroce_limits& limits() const { return quota_.limits(); }
  [[nodiscard]] Time now() const { return port_->now(); }
  ibv_device& verbs() { return identity_.verbs; }

  // These need the lock.
  pmd::Port& port() { return *port_; }
  roce::Engine& engine() { return engine_; }
  roce::Resources& resources() { return resources_; }
  Quota& quota() { return quota_; }
  void port_event(ibv_event_type type) override;

  std::vector<Context*> contexts;
  /// By the device and inode of the file that they were opened with.
  std::map<std::pair<uint64_t, uint64_t>, std::weak_ptr<XrcDomain>> xrc_domains;
  std::unique_ptr<Service> connection_manager;

 private:
  /// Holds the lowest free name, from uroce0 on.
  struct Identity {
    Identity();
    Identity(const Identity&) = delete;
    Identity& operator=(const Identity&) = delete;
    ~Identity();

    ibv_device verbs{};
    /// libmlx5 and libefa look here for their own provider's data.
    std::array<void*, 8> no_provider{};
    unsigned index = 0;
  };

  void qp_event(roce::Qp& qp, ibv_event_type type) override;
  void srq_limit_reached(roce::SharedReceiveQueue& srq) override;
  void cq_overran(roce::CompletionQueue& cq) override;
  void cq_fired(roce::CompletionQueue& cq) override;

  uint32_t flags_;
  uint64_t seed_;
  FairLock lock_;
  bool polled_since_post_ = true;
  std::unique_ptr<pmd::Port> port_;
  Quota quota_;
  roce::Resources resources_;
  roce::Engine engine_;
  Identity identity_;
};

}  // namespace uroce::lib
