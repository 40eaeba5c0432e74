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

class Presence {
 public:
  virtual ~Presence() = default;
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
    if (!owner || !has_port_) return 0;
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

  /// A step that the program asks for: of one engine, or of all if `lane` is null. A progress
  /// thread stands by while the program polls, so with one every engine gets the step.
  size_t poll(Lane* lane = nullptr) {
    const size_t frames = lane != nullptr && !progress_ ? step(*lane) : step();
    if (progress_) progress_->note_poll(frames);
    if (visitor_.load(std::memory_order_relaxed) != nullptr) [[unlikely]] {
      receive_visitor();
    }
    return frames;
  }

  /// Runs `call` under the lock for a thread that the program does not know of. A single-threaded
  /// device leaves that to its next poll, and returns false if none comes within a second.
  bool visit(const std::function<void()>& call);

  /// Tells the QP's engine of newly posted requests.
  void ring(roce::Qp& qp);

  /// Drives the engine until `take`, which runs under the lock, finds an event. Returns 0, or
  /// EAGAIN if the channel does not block, or EINTR. The thread may be cancelled while it sleeps.
  int wait(const EventFd& channel, const std::function<bool()>& take);

  // For pthread_atfork(). In the child the QPs are dead and all else works, unless the port could
  // not come along: then objects can only be destroyed.
  void before_fork();
  void after_fork_in_parent();
  void after_fork_in_child(bool has_port);
  [[nodiscard]] bool has_port() const { return has_port_; }
  void check_has_port() const;
  std::function<void()> on_revival;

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
  void set_recovery(uint32_t flags);
  void port_event(ibv_event_type type) override;

  std::vector<Context*> contexts;
  /// By the device and inode of the file that they were opened with.
  std::map<std::pair<uint64_t, uint64_t>, std::weak_ptr<XrcDomain>> xrc_domains;
  std::unique_ptr<Service> connection_manager;
  /// What makes it known to DPDK. That goes first when the device closes.
  std::unique_ptr<Presence> presence;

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

  struct Visit;

  static uint64_t fresh_seed();
  void revive();
  void receive_visitor();
  /// Returns EINPROGRESS if it is time to sleep.
  int spin(const EventFd& channel, const std::function<bool()>& take, Time& active);

  void qp_event(roce::Qp& qp, ibv_event_type type) override;
  void srq_limit_reached(roce::SharedReceiveQueue& srq) override;
  void cq_overran(roce::CompletionQueue& cq) override;
  void cq_fired(roce::CompletionQueue& cq) override;

  uint32_t flags_;
  uint64_t seed_;
  bool has_port_ = true;
  /// From a fork until the child's first control verb, which starts the progress thread again.
  std::atomic<bool> is_dormant_ = false;
  std::atomic<Visit*> visitor_ = nullptr;

  std::unique_ptr<pmd::Port> port_;
  Quota quota_;
  roce::Resources resources_;
  roce::Handover handover_;
  Lanes lanes_;
  /// Keeps engines apart while they queue events. Whoever takes one out has every engine's lock.
  SpinLock event_lock_;
  Identity identity_;
  std::unique_ptr<Progress> progress_;
  /// Never used or destroyed.
  std::vector<const Service*> parents_services_;
};

}  // namespace uroce::lib
