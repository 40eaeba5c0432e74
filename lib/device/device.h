// A device: a port, the engines on it, and the tables that they share.
#pragma once

#include <functional>
#include <mutex>

#include "lib/device/deferred_call.h"
#include "lib/device/device_name.h"
#include "lib/device/event_dispatcher.h"
#include "lib/device/locked_engine.h"
#include "lib/device/progress.h"
#include "lib/device/quota.h"
#include "lib/device/wall_clock.h"
#include "pmd/kernel/fault_handler.h"
#include "pmd/port.h"
#include "pmd/sharing.h"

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

class Device final {
 public:
  Device(std::unique_ptr<pmd::Port> port, const uroce_device_attr& attr);
  Device(const Device&) = delete;
  Device& operator=(const Device&) = delete;
  ~Device();

  static Device& of(ibv_context* context);

  /// Makes the caller the owner of every engine, each up to date. A queue's own lock, if it is
  /// needed, comes first.
  [[nodiscard]] DeviceLock lock();
  /// As lock(), but the engines stay as they are, and send nothing.
  [[nodiscard]] DeviceLock lock_to_read() { return DeviceLock(engines_); }

  /// One step of an engine, unless another thread owns it.
  [[gnu::always_inline]] size_t step(LockedEngine& engine) {
    if (seldom(!has_port_) || !engine.lock.try_lock()) return 0;
    const std::lock_guard owner(engine.lock, std::adopt_lock);
    pmd::unblock_faults_once();
    size_t frames = 0;
    // The peer can work on the posts that have waited, while we receive.
    if (seldom(engine.posts.end_series())) {
      frames = engine.transmit(port_->now(), roce::Engine::kMostBurstsPerStep);
    }
    frames += engine.poll(port_->now());
    if (progress_ && frames != 0 && progress_->is_resting())
      progress_->wake_by(engine.next_deadline());
    return frames;
  }
  size_t step();

  /// A step that the program asks for: of one engine, or of all if `engine` is null. A progress
  /// thread stands by while the program polls, so with one every engine gets the step.
  [[gnu::always_inline]] size_t poll(LockedEngine* engine = nullptr) {
    const size_t frames = engine != nullptr && !progress_ ? step(*engine) : poll_all();
    deferred_call_.run_if_pending();
    return frames;
  }

  /// Runs `call` under the lock for a thread that the program does not know of. A single-threaded
  /// device leaves that to its next poll, and returns false if none comes within a second.
  bool visit(const std::function<void()>& call);

  /// Tells the QP's engine of newly posted requests.
  void ring(roce::Qp& qp);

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
  [[nodiscard]] const uroce_limits& limits() const { return quota_.limits(); }
  [[nodiscard]] Time now() const { return port_->now(); }
  [[nodiscard]] const LockedEngines& engines() const { return engines_; }
  [[nodiscard]] LockedEngine& engine_of(const roce::Qp& qp) const {
    return *engines_[qp.engine_index];
  }
  /// Null unless there is a progress thread.
  [[nodiscard]] Progress* progress() const { return progress_.get(); }
  [[nodiscard]] uint32_t writes_placed() const;
  ibv_device& verbs() { return name_.verbs(); }

  // These need the lock.
  pmd::Port& port() { return *port_; }
  /// Null unless other processes share the port.
  [[nodiscard]] pmd::Sharing* sharing();
  /// The first, which serves QP1.
  roce::Engine& engine() { return *engines_.front(); }
  [[nodiscard]] roce::PortCounters counters() const;
  [[nodiscard]] Time next_deadline() const;
  /// As Engine::note_sleep(), for all engines.
  void note_sleep();
  roce::Resources& resources() { return resources_; }
  /// For making numbers unguessable. It is truly random, unless the device has a seed.
  uint64_t new_secret();
  Quota& quota() { return quota_; }
  void set_recovery(uint32_t flags);
  void port_event(ibv_event_type type) { events_.port_event(type); }

  WallClock wall_clock;
  std::vector<Context*> contexts;
  /// By the device and inode of the file that they were opened with.
  std::map<std::pair<uint64_t, uint64_t>, std::weak_ptr<XrcDomain>> xrc_domains;
  std::unique_ptr<Service> connection_manager;
  /// What makes it known to DPDK. That goes first when the device closes.
  std::unique_ptr<Presence> presence;

 private:
  roce::IdPolicy id_policy();
  void revive();
  size_t poll_all();

  uint32_t flags_;
  /// Set if uroce_device_attr.seed is.
  std::optional<Random> seeded_secrets_;
  bool has_port_ = true;
  /// From a fork until the child's first control verb, which starts the progress thread again.
  std::atomic<bool> is_dormant_ = false;
  DeferredCall deferred_call_;

  std::unique_ptr<pmd::Port> port_;
  Quota quota_;
  roce::Resources resources_;
  roce::Handover handover_;
  LockedEngines engines_;
  DeviceName name_;
  EventDispatcher events_;
  std::unique_ptr<Progress> progress_;
  /// Never used or destroyed.
  std::vector<const Service*> parents_services_;
};

}  // namespace uroce::lib
