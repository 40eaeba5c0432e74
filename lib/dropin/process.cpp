#include "lib/dropin/process.h"

#include "lib/base/log.h"
#include "lib/cm/protocol.h"
#include "lib/device/context.h"
#include "lib/device/open.h"
#include "lib/dropin/cm_device.h"
#include "lib/dropin/direct.h"
#include "lib/dropin/exit_report.h"
#include "lib/dropin/injection.h"
#include "lib/dropin/job_port.h"
#include "lib/dropin/listing.h"
#include "lib/dropin/own_thread.h"
#include "lib/dropin/race_annotations.h"
#include "lib/dropin/remains.h"
#include "lib/dropin/reporter.h"
#include "lib/dropin/settings.h"
#include "lib/dropin/step_barrier.h"
#include "pmd/sharing.h"
#include "pmd/udp/shared_port.h"

namespace uroce::dropin {
namespace {

using namespace std::chrono_literals;

std::unique_ptr<shared::Port> open_shared_port(udp::Use use) {
  if (!settings().is_on_udp()) return shared::open_port(settings().place, lib::log);
  return udp::open_shared_port(settings().place, settings().udp, lib::log, use);
}

/// The open device.
class Attachment {
 public:
  /// Call it through run_aside(), as it starts threads.
  Attachment();
  Attachment(const Attachment&) = delete;
  Attachment& operator=(const Attachment&) = delete;
  ~Attachment() { device_->on_revival = nullptr; }

  [[nodiscard]] ibv_context* own() const { return own_->plain(); }
  [[nodiscard]] ibv_context* new_context() const;

  void report() noexcept { reporter_.report(); }

  /// False in a child of fork() that has not used the device, and so has none of its threads.
  [[nodiscard]] bool is_in_use() const { return reporter_.is_started(); }

  /// Sends what is still to be sent, and stops a port that could go on writing to memory.
  void finish() noexcept;

  void stop_threads() noexcept;
  void pause_for(const std::function<void()>& work);

  // For pthread_atfork().
  void before_fork();
  void after_fork_in_parent();
  void after_fork_in_child();

 private:
  std::unique_ptr<pmd::Port> open_port();
  std::shared_ptr<lib::Device> open_device();
  void send_queued_datagrams() noexcept;
  void let_peers_hear() noexcept;

  /// Programs duplicate a context's cmd_fd before they learn that it cannot be imported.
  Descriptor command_file_ = opened(open("/dev/null", O_RDWR | O_CLOEXEC), "/dev/null");
  /// One of the two is null.
  pmd::EthdevPort* direct_port_ = nullptr;
  shared::Port* shared_port_ = nullptr;
  /// Null unless an option needs it.
  JobPort* job_port_ = nullptr;
  std::shared_ptr<lib::Device> device_;
  StepBarrier step_barrier_{*device_};
  std::unique_ptr<lib::Context> own_;
  Reporter reporter_{own()};
};

/// Guards the two below, and is held while the device opens and closes.
constinit std::mutex opening;
/// Not destroyed at exit: the program's threads and exit handlers may use the device to the last.
constinit Attachment* attached = nullptr;
/// The program's contexts, and the results of hold_device().
constinit size_t holders = 0;

Attachment::Attachment() : device_(open_device()), own_(&lib::Context::of(new_context())) {
  reporter_.start();
  // Whatever is injected from here on comes with a call to the reporter.
  apply_injected_events(*device_);
  reporter_.report();
  device_->on_revival = [this] {
    run_aside([this] {
      reporter_.skip_inherited_counts();
      reporter_.start();
    });
  };
}

std::unique_ptr<pmd::Port> Attachment::open_port() {
  if (settings().is_direct()) {
    auto port = open_direct_port(settings().direct_library, settings().direct_port);
    direct_port_ = port.get();
    return port;
  }
  auto port = open_shared_port(udp::Use::traffic);
  shared_port_ = port.get();
  return port;
}

std::shared_ptr<lib::Device> Attachment::open_device() {
  std::unique_ptr<pmd::Port> port = open_port();
  if (JobPort::is_needed(settings().tests)) {
    auto job_port = std::make_unique<JobPort>(std::move(port), settings().tests);
    job_port_ = job_port.get();
    port = std::move(job_port);
  }
  const uroce_limits limits = settings().tests.limits();
  return std::make_shared<lib::Device>(
      std::move(port),
      uroce_device_attr{.size = sizeof(uroce_device_attr),
                        .limits = &limits,
                        .flags = UROCE_DEVICE_PROGRESS_THREAD | settings().recovery_flags,
                        .window_memory = settings().window_memory});
}

ibv_context* Attachment::new_context() const {
  ibv_context* context = (new lib::Context(device_))->plain();
  context->device = &listing.verbs;
  context->cmd_fd = command_file_.get();
  annotate_for_race_checker(context);
  return context;
}

// After thousands of disconnects, QP1 may still be waiting for a slower peer. A peer that misses
// its DREP waits seconds to ask again.
void Attachment::send_queued_datagrams() noexcept {
  constexpr Duration kLongestWait = 5s;
  const auto* sharing = device_->sharing();
  const auto has_queued = [&] {
    const auto owner = device_->lock();
    return (sharing != nullptr && sharing->has_backlog()) ||
           (device_->engine().management().has_queued() &&
            device_->port().network().status().link_up);
  };
  const Time end = device_->now() + kLongestWait;
  for (device_->poll(); device_->has_port() && has_queued() && device_->now() < end; nap(100us)) {
    device_->poll();
  }
}

// Stopping a port such as memif discards the frames that the peer has not read, and a peer that
// misses a disconnect waits for ever.
void Attachment::let_peers_hear() noexcept {
  constexpr Duration kLongestWait = 300ms;
  constexpr Duration kTimeToRead = 200ms;
  const auto has_unconfirmed_messages = [&] {
    const auto owner = device_->lock();
    return direct_port_->network().status().link_up &&
           lib::manager_of(*device_).has_unconfirmed_messages(device_->now() - kTimeToRead);
  };
  const Time end = device_->now() + kLongestWait;
  for (; has_unconfirmed_messages() && device_->now() < end; nap(1ms)) device_->poll();
}

void Attachment::finish() noexcept {
  hang_up(*device_);
  send_queued_datagrams();
  if (job_port_ != nullptr) {
    lib::control(own(), [&](lib::Device& device) { job_port_->send_held(device.now()); });
  }
  if (direct_port_ != nullptr) let_peers_hear();
  exit_report::note_device(own());
  report();
  if (direct_port_ != nullptr) lib::control(own(), [&](lib::Device&) { direct_port_->stop(); });
}

void Attachment::stop_threads() noexcept {
  reporter_.stop();
  device_->progress()->stop();
}

// The threads must end, not just wait for the lock: they sleep on descriptors by number.
void Attachment::pause_for(const std::function<void()>& work) {
  const auto restart = [this] {
    run_aside([this] {
      device_->progress()->start();
      reporter_.start();
    });
  };
  stop_threads();
  try {
    const auto owner = device_->lock();
    work();
  } catch (...) {
    restart();
    throw;
  }
  restart();
}

void Attachment::before_fork() {
  reporter_.lock();
  device_->before_fork();
}

void Attachment::after_fork_in_parent() {
  device_->after_fork_in_parent();
  reporter_.unlock();
}

// DPDK's threads are gone and its heap is shared with the parent, so a direct port cannot go on.
void Attachment::after_fork_in_child() {
  StepBarrier::after_fork();
  reporter_.after_fork();
  if (shared_port_ != nullptr) shared_port_->after_fork();
  device_->after_fork_in_child(shared_port_ != nullptr);
  reporter_.unlock();
}

template <void (Attachment::*kStep)()>
void after_fork() {
  if (attached != nullptr) (attached->*kStep)();
  opening.unlock();
}

void before_fork() {
  opening.lock();
  if (attached != nullptr) attached->before_fork();
}

/// Holds `opening`, which a cancelled thread or a fork() must not leave locked.
class OpeningLock {
  static std::mutex& fork_safe_mutex() {
    [[maybe_unused]] static const int at_fork =
        pthread_atfork(before_fork, after_fork<&Attachment::after_fork_in_parent>,
                       after_fork<&Attachment::after_fork_in_child>);
    return opening;
  }

  NoCancel no_cancel_;
  std::lock_guard<std::mutex> guard_{fork_safe_mutex()};
};

bool is_device_in_use() { return attached != nullptr && attached->is_in_use(); }

/// Unlike a refused verb, a failure to open is never what the program meant to happen.
auto explaining_failure(auto open) {
  try {
    return open();
  } catch (const std::exception& error) {
    static constinit std::atomic<bool> is_told = false;
    if (!is_told.exchange(true)) {
      std::fprintf(stderr, "uroce: cannot open %s: %s\n", listing.verbs.name, error.what());
    }
    throw;
  }
}

/// Opens the device if need be. It stays open until the matching release().
Attachment& acquire() {
  return *explaining_failure([] {
    const OpeningLock lock;
    if (attached == nullptr) {
      const auto attach = [] { attached = new Attachment; };
      settings().is_direct() ? run_aside_to_load(attach) : run_aside(attach);
    }
    lib::Device::of(attached->own()).check_has_port();
    ++holders;
    return attached;
  });
}

void release() noexcept {
  const OpeningLock lock;
  if (--holders > 0 || settings().is_direct()) return attached->report();
  attached->finish();
  delete std::exchange(attached, nullptr);
}

void stop_threads_at_exit(int /*status*/, void* /*argument*/) {
  const auto stop = [] {
    const OpeningLock lock;
    if (attached != nullptr) attached->stop_threads();
  };
  try_aside(stop, 500ms);
}

/// A signal handler may have called exit() while its thread held one of our locks, which then never
/// comes free. So the locks are tried first, briefly, and only then does the long work start.
void finish_device_at_exit() {
  // Ending the connections, and then the waits of send_queued_datagrams() and let_peers_hear().
  constexpr Duration kLongestFinish = 10s;
  const auto take_locks = [] {
    const OpeningLock lock;
    if (is_device_in_use()) lib::Device::of(attached->own()).lock_to_read().unlock();
  };
  const auto finish = [] {
    const OpeningLock lock;
    if (is_device_in_use()) attached->finish();
  };
  if (try_aside(take_locks, 500ms)) try_aside(finish, kLongestFinish);
}

[[gnu::destructor]] void finish_at_exit() {
  // A program that never opened the device, or a child that never used it, starts no thread here.
  std::unique_lock peek(opening, std::try_to_lock);
  const bool is_member = !peek || is_device_in_use();
  peek = {};
  if (is_member) {
    finish_device_at_exit();
    // Other libraries' destructors may still need the threads, and this runs after all of them.
    on_exit(stop_threads_at_exit, nullptr);
  }
  exit_report::print();
  Job::remove_if_started_here(settings().tests.job_path);
  if (!settings().is_first_of_private_job()) return;
  const auto clear_up = [is_member] {
    lib::errno_of([&] { shared::remove_private_device(settings().place, is_member); });
  };
  try_aside(clear_up, 500ms);
}

}  // namespace

std::shared_ptr<ibv_context> hold_device() {
  return {acquire().own(), [](ibv_context* /*own*/) { release(); }};
}

std::shared_ptr<ibv_context> look_at_device() {
  if (const OpeningLock lock; attached == nullptr && !settings().is_direct()) {
    return explaining_failure([] {
      std::shared_ptr<ibv_context> context(
          lib::open_device(open_shared_port(udp::Use::queries), nullptr), uroce_close_device);
      apply_injected_events(lib::Device::of(context.get()));
      return context;
    });
  }
  return hold_device();
}

std::shared_ptr<ibv_context> device_if_at_hand() {
  if (const OpeningLock lock; settings().is_direct() && !is_device_in_use()) return nullptr;
  return look_at_device();
}

ibv_context* open_context() {
  const Attachment& attachment = acquire();
  try {
    return attachment.new_context();
  } catch (...) {
    release();
    throw;
  }
}

int close_context(ibv_context* context) noexcept {
  exit_report::note_context(context);
  close_leaving_remains(context);
  release();
  return 0;
}

void with_device_paused(const std::function<void()>& work) {
  const OpeningLock lock;
  is_device_in_use() ? attached->pause_for(work) : work();
}

Counts device_totals() {
  if (const OpeningLock lock; attached != nullptr) attached->report();
  Counts totals = read_totals();
  // Every counter is listed, even if no process has counted anything yet.
  if (const auto context = device_if_at_hand()) {
    for (const auto& [name, value] : own_counts(context.get())) totals.try_emplace(name);
  }
  return totals;
}

}  // namespace uroce::dropin
