// A device: a port, the engines on it, and the tables that they share.
#pragma once

#include <functional>
#include <mutex>

#include "lib/event_fd.h"
#include "lib/lane.h"
#include "lib/progress.h"
#include "lib/quota.h"
#include "pmd/port.h"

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

  /// Makes the caller the owner of every engine, each up to date. A queue's own lock, if it is
  /// needed, comes first.
  [[nodiscard]] DeviceLock lock();

  /// One step of an engine, unless another thread owns it.
  size_t step(Lane& lane) {
    const std::unique_lock owner(lane.lock, std::try_to_lock);
    if (!owner) return 0;
    lane.posts_since_poll = 0;
    const size_t frames = lane.poll(port_->now());
    if (progress_ && frames != 0) progress_->wake_by(lane.next_deadline());
    return frames;
  }
  size_t step() {
    size_t frames = 0;
    for (const auto& lane : lanes_) frames += step(*lane);
    return frames;
  }

  /// A step that the program asks for: of one engine, or of all if `lane` is null.
  size_t poll(Lane* lane = nullptr) {
    if (progress_) progress_->note_poll();
    return lane != nullptr ? step(*lane) : step();
  }

  /// Tells the QP's engine of newly posted requests.
  void ring(roce::Qp& qp);

  /// Drives the engine until `take`, which runs under the lock, finds an event. Returns 0, or
  /// EAGAIN if the channel does not block, or EINTR.
  int wait(const EventFd& channel, const std::function<bool()>& take);

  // These never change.
  [[nodiscard]] bool has(uroce_device_flags flag) const { return (flags_ & flag) != 0; }
  [[nodiscard]] bool needs_locks() const { return !has(UROCE_DEVICE_SINGLE_THREADED); }
  [[nodiscard]] uint64_t seed() const { return seed_; }
  [[nodiscard]] const uroce_limits& limits() const { return quota_.limits(); }
  [[nodiscard]] Time now() const { return port_->now(); }
  [[nodiscard]] const Lanes& lanes() const { return lanes_; }
  /// Null unless there is a progress thread.
  [[nodiscard]] Progress* progress() const { return progress_.get(); }
  [[nodiscard]] uint32_t writes_placed() const;
  ibv_device& verbs() { return identity_.verbs; }

  // These need the lock.
  pmd::Port& port() { return *port_; }
  /// The first, which serves QP1.
  roce::Engine& engine() { return *lanes_.front(); }
  [[nodiscard]] roce::PortCounters counters() const;
  [[nodiscard]] Time next_deadline() const;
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

  std::unique_ptr<pmd::Port> port_;
  Quota quota_;
  roce::Resources resources_;
  roce::Handover handover_;
  Lanes lanes_;
  /// Keeps engines apart while they queue events. Whoever takes one out has every engine's lock.
  SpinLock event_lock_;
  Identity identity_;
  std::unique_ptr<Progress> progress_;
};

}  // namespace uroce::lib
