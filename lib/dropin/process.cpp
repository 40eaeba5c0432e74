#include "lib/dropin/process.h"

#include <thread>

#include "lib/context.h"
#include "lib/dropin/direct.h"
#include "lib/dropin/listing.h"
#include "lib/dropin/own_thread.h"
#include "lib/dropin/settings.h"
#include "lib/dropin/sysfs.h"

namespace uroce::dropin {
namespace {

using namespace std::chrono_literals;

/// How far other processes' view of our counters may lag.
constexpr Duration kReportInterval = 250ms;

/// The device, once it is open.
class Attachment {
 public:
  /// Call it through run_aside(), as it starts threads.
  Attachment();

  [[nodiscard]] ibv_context* own() const { return own_; }
  [[nodiscard]] ibv_context* new_context() const;

  /// Brings the device's folder up to date with this process.
  void report() noexcept;

  /// Sends what is still owed, and stops a port that could go on writing to memory.
  void finish() noexcept;

 private:
  std::unique_ptr<pmd::Port> open_port();

  /// Programs duplicate a context's cmd_fd before they learn that it cannot be imported.
  lib::Descriptor command_file_{open("/dev/null", O_RDWR | O_CLOEXEC), "/dev/null"};
  fs::path folder_ = device_folder();
  pmd::EthdevPort* direct_port_ = nullptr;
  std::shared_ptr<lib::Device> device_;
  ibv_context* own_;

  std::mutex reporting_;
  Totals totals_{folder_};
  uint32_t reported_epoch_ = 0;
};

constinit std::mutex opening;
/// Never destroyed: the program's threads and exit handlers may use the device to the last.
constinit std::atomic<Attachment*> attached = nullptr;

Attachment::Attachment()
    : device_(std::make_shared<lib::Device>(open_port(),
                                            uroce_device_attr{.size = sizeof(uroce_device_attr),
                                                              .flags = UROCE_DEVICE_GUARD_MEMORY})),
      own_(new_context()) {
  report();
  std::thread([this] {
    pthread_setname_np(pthread_self(), "uroce-report");
    for (;; report()) nap(kReportInterval);
  }).detach();
}

std::unique_ptr<pmd::Port> Attachment::open_port() {
  if (!settings().is_direct()) refuse(ENODEV, "give uroce-run a PORT");
  auto port = open_direct_port(settings().direct_library, settings().direct_port);
  direct_port_ = port.get();
  return port;
}

ibv_context* Attachment::new_context() const {
  ibv_context* context = (new lib::Context(device_))->plain();
  context->device = &listing.verbs;
  context->cmd_fd = command_file_.get();
  return context;
}

void Attachment::report() noexcept {
  const NoCancel no_cancel;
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

void Attachment::finish() noexcept {
  device_->poll();
  report();
  if (direct_port_ != nullptr) lib::control(own_, [&](lib::Device&) { direct_port_->stop(); });
}

Attachment& attachment() {
  if (Attachment* ready = attached) return *ready;
  const std::lock_guard guard(opening);
  try {
    if (attached == nullptr) run_aside([] { attached = new Attachment; });
  } catch (const std::exception& error) {
    // Unlike a refused verb, this is never what the program meant to happen.
    static constinit bool is_told = false;
    if (!std::exchange(is_told, true)) {
      std::fprintf(stderr, "uroce: cannot open %s: %s\n", listing.verbs.name, error.what());
    }
    throw;
  }
  return *attached;
}

/// A signal handler may have called exit() while its thread owned the engine, so the wait is short.
[[gnu::destructor]] void finish_at_exit() {
  if (Attachment* ready = attached) try_aside([ready] { ready->finish(); }, 500ms);
}

}  // namespace

ibv_context* own_context() { return attachment().own(); }

ibv_context* context_if_at_hand() {
  return settings().is_direct() && attached == nullptr ? nullptr : own_context();
}

ibv_context* open_context() { return attachment().new_context(); }

int close_context(ibv_context* context) noexcept {
  uroce_close_device(context);
  attached.load()->report();
  return 0;
}

Counts device_totals() {
  if (Attachment* ready = attached) ready->report();
  return Totals(device_folder()).read();
}

}  // namespace uroce::dropin
