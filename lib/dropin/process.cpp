#include "lib/dropin/process.h"

#include <thread>

#include "lib/base/log.h"
#include "lib/cm/protocol.h"
#include "lib/device/context.h"
#include "lib/dropin/cm_device.h"
#include "lib/dropin/direct.h"
#include "lib/dropin/listing.h"
#include "lib/dropin/own_thread.h"
#include "lib/dropin/remains.h"
#include "lib/dropin/settings.h"
#include "lib/dropin/sysfs.h"
#include "lib/shared/monitor.h"

namespace uroce::dropin {
namespace {

using namespace std::chrono_literals;

/// How far other processes' view of our counters may lag.
constexpr Duration kReportInterval = 250ms;

/// On a port, each burst is dear enough for an ACK to wait for the program's reply. The helper
/// thread, or finish(), sends it if none comes.
uint32_t device_flags() {
  return UROCE_DEVICE_GUARD_MEMORY | UROCE_DEVICE_PROGRESS_THREAD |
         (settings().is_direct() ? UROCE_DEVICE_KEEPS_POLLING : 0);
}

/// The device, once it is open.
class Attachment {
 public:
  /// Call it through run_aside(), as it starts threads.
  Attachment();

  [[nodiscard]] ibv_context* own() const { return own_; }
  [[nodiscard]] ibv_context* new_context() const;

  /// Brings the device's folder up to date with this process.
  void report() noexcept;

  [[nodiscard]] bool is_in_use() const { return is_reporting_; }

  /// Sends what is still owed, and stops a port that could go on writing to memory.
  void finish() noexcept;

  // For pthread_atfork().
  void before_fork();
  void after_fork_in_parent();
  void after_fork_in_child();

 private:
  std::unique_ptr<pmd::Port> open_port();
  void start_reporting();
  void let_peers_hear() noexcept;

  /// Programs duplicate a context's cmd_fd before they learn that it cannot be imported.
  Descriptor command_file_ = opened(open("/dev/null", O_RDWR | O_CLOEXEC), "/dev/null");
  fs::path folder_ = device_folder();
  /// One of the two is null.
  pmd::EthdevPort* direct_port_ = nullptr;
  shared::Port* shared_port_ = nullptr;
  std::shared_ptr<lib::Device> device_;
  ibv_context* own_;

  /// False in a child of fork() that has not used the device.
  std::atomic<bool> is_reporting_ = false;
  std::mutex reporting_;
  Totals totals_{folder_};
  uint32_t reported_epoch_ = 0;
  std::unique_ptr<shared::Monitor> monitor_;
};

constinit std::mutex opening;
/// Never destroyed: the program's threads and exit handlers may use the device to the last.
constinit std::atomic<Attachment*> attached = nullptr;

Attachment::Attachment()
    : device_(std::make_shared<lib::Device>(
          open_port(),
          uroce_device_attr{.size = sizeof(uroce_device_attr), .flags = device_flags()})),
      own_(new_context()) {
  start_reporting();
  report();
  device_->on_revival = [this] {
    run_aside([this] {
      // What the engine has counted so far, the parent reports.
      totals_.start_from(own_counts(own_));
      start_reporting();
    });
  };
}

std::unique_ptr<pmd::Port> Attachment::open_port() {
  if (settings().is_direct()) {
    auto port = open_direct_port(settings().direct_library, settings().direct_port);
    direct_port_ = port.get();
    return port;
  }
  auto port = shared::open_port(settings().place, lib::log);
  shared_port_ = port.get();
  return port;
}

void Attachment::start_reporting() {
  const std::lock_guard guard(reporting_);
  // The program can do without being listed.
  lib::errno_of([this] {
    monitor_ = std::make_unique<shared::Monitor>(*device_, settings().place.runtime_dir,
                                                 settings().mode());
  });
  is_reporting_ = true;
  std::thread([this] {
    pthread_setname_np(pthread_self(), "uroce-report");
    for (;; report()) monitor_ ? monitor_->serve(kReportInterval) : nap(kReportInterval);
  }).detach();
}

ibv_context* Attachment::new_context() const {
  ibv_context* context = (new lib::Context(device_))->plain();
  context->device = &listing.verbs;
  context->cmd_fd = command_file_.get();
  return context;
}

void Attachment::report() noexcept {
  if (!is_reporting_) return;
  const std::lock_guard guard(reporting_);
  lib::errno_of([&] {
    totals_.contribute(own_counts(own_));
    if (direct_port_ == nullptr) return;
    auto owner = device_->lock();
    const uint32_t epoch = direct_port_->network().epoch();
    owner.unlock();
    if (std::exchange(reported_epoch_, epoch) != epoch) publish_sysfs(FileTree(folder_), own_);
  });
}

// Stopping a port such as memif takes away the frames that the peer has not read, and a peer that
// misses a disconnect waits for ever.
void Attachment::let_peers_hear() noexcept {
  constexpr Duration kLongestWait = 300ms;
  constexpr Duration kTimeToRead = 200ms;
  const auto may_be_unheard = [&] {
    const auto owner = device_->lock();
    return direct_port_->network().status().link_up &&
           lib::manager_of(*device_).may_be_unheard(device_->now() - kTimeToRead);
  };
  const Time end = device_->now() + kLongestWait;
  for (; may_be_unheard() && device_->now() < end; nap(1ms)) device_->poll();
}

void Attachment::finish() noexcept {
  hang_up(*device_);
  device_->poll();
  if (direct_port_ != nullptr) let_peers_hear();
  report();
  if (direct_port_ != nullptr) lib::control(own_, [&](lib::Device&) { direct_port_->stop(); });
}

void Attachment::before_fork() {
  reporting_.lock();
  device_->before_fork();
}

void Attachment::after_fork_in_parent() {
  device_->after_fork_in_parent();
  reporting_.unlock();
}

// DPDK's threads are gone and its heap is shared with the parent, so a direct port cannot go on.
void Attachment::after_fork_in_child() {
  is_reporting_ = false;
  monitor_.reset();
  totals_.after_fork();
  if (shared_port_ != nullptr) shared_port_->after_fork();
  device_->after_fork_in_child(shared_port_ != nullptr);
  reporting_.unlock();
}

template <void (Attachment::*kStep)()>
void after_fork() {
  if (Attachment* ready = attached) (ready->*kStep)();
  opening.unlock();
}

void before_fork() {
  opening.lock();
  if (Attachment* ready = attached) ready->before_fork();
}

Attachment& attach() {
  if (Attachment* ready = attached) return *ready;
  [[maybe_unused]] static const int at_fork =
      pthread_atfork(before_fork, after_fork<&Attachment::after_fork_in_parent>,
                     after_fork<&Attachment::after_fork_in_child>);
  const std::lock_guard guard(opening);
  if (attached == nullptr) run_aside([] { attached = new Attachment; });
  return *attached;
}

/// Unlike a refused verb, a failure here is never what the program meant to happen.
Attachment& attachment() {
  try {
    Attachment& ready = attach();
    lib::Device::of(ready.own()).check_has_port();
    return ready;
  } catch (const std::exception& error) {
    static constinit std::atomic<bool> is_told = false;
    if (!is_told.exchange(true)) {
      std::fprintf(stderr, "uroce: cannot open %s: %s\n", listing.verbs.name, error.what());
    }
    throw;
  }
}

/// A signal handler may have called exit() while its thread owned the engine, so the wait is short.
[[gnu::destructor]] void finish_at_exit() {
  Attachment* ready = attached;
  const bool is_member = ready != nullptr && ready->is_in_use();
  if (is_member) try_aside([ready] { ready->finish(); }, 500ms);
  if (!settings().is_first_of_private_job()) return;
  const auto clear_up = [is_member] {
    lib::errno_of([&] { shared::remove_private_device(settings().place, is_member); });
  };
  try_aside(clear_up, 500ms);
}

}  // namespace

ibv_context* own_context() { return attachment().own(); }

ibv_context* context_if_at_hand() {
  const bool holds_port = attached != nullptr && attached.load()->is_in_use();
  return settings().is_direct() && !holds_port ? nullptr : own_context();
}

ibv_context* open_context() { return attachment().new_context(); }

int close_context(ibv_context* context) noexcept {
  close_leaving_remains(context);
  attached.load()->report();
  return 0;
}

Counts device_totals() {
  if (Attachment* ready = attached) ready->report();
  return Totals(device_folder()).read();
}

}  // namespace uroce::dropin
