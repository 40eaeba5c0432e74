#include "lib/dropin/reporter.h"

#include <poll.h>

#include "lib/base/boundary.h"
#include "lib/base/race_checker.h"
#include "lib/device/diagnostics.h"
#include "lib/dropin/injection.h"
#include "lib/dropin/settings.h"
#include "lib/dropin/sysfs.h"

namespace uroce::dropin {

void Reporter::start() {
  const std::lock_guard guard(mutex_);
  lib::errno_of([this] {
    if (monitor_) return;
    monitor_ = std::make_unique<shared::Monitor>(lib::Device::of(context_),
                                                 settings().place.runtime_dir, settings().mode());
  });
  thread_ = std::thread([this] { run(); });
  is_started_ = true;
}

void Reporter::stop() noexcept {
  if (!is_started_.exchange(false)) return;
  lib::add_one(stop_signal_);
  thread_.join();
  lib::take_count(stop_signal_);
}

void Reporter::run() {
  // How far other processes' view of our counters may lag.
  constexpr std::chrono::milliseconds kInterval(250);
  const lib::race_checker::Paused paused;
  pthread_setname_np(pthread_self(), "uroce-report");
  const auto on_call = [this] {
    apply_injected_events(lib::Device::of(context_));
    report();
    return shared::Report::Fields{{"folder", device_folder()}};
  };
  for (;; report()) {
    std::array<pollfd, 2> waits{
        {{stop_signal_.get(), POLLIN}, {monitor_ ? monitor_->fd() : -1, POLLIN}}};
    poll(waits.data(), waits.size(), kInterval.count());
    if (waits[0].revents != 0) return;
    if (waits[1].revents != 0) monitor_->serve(kInterval, on_call);
    const std::lock_guard guard(mutex_);
    // If the socket was removed, so was the rest.
    if (monitor_ && monitor_->listen_again_if_removed()) reported_counts_.clear();
  }
}

void Reporter::report() noexcept {
  if (!is_started_) return;
  const std::lock_guard guard(mutex_);
  lib::errno_of([&] {
    lib::Device& device = lib::Device::of(context_);
    auto owner = device.lock();
    std::vector<pmd::NamedCount> counts = lib::device_counts(device);
    const uint32_t epoch = device.port().network().epoch();
    owner.unlock();
    // A host may have hundreds of idle processes, so this is all that one of them does.
    constexpr auto kValue = &pmd::NamedCount::value;
    if (!std::ranges::equal(counts, reported_counts_, {}, kValue, kValue)) {
      totals_.contribute(own_counts(context_));
      reported_counts_ = std::move(counts);
    }
    // Other processes cannot look at a direct port for themselves.
    if (settings().is_direct() && std::exchange(reported_epoch_, epoch) != epoch) {
      publish_sysfs(FileTree(device_folder()), context_);
    }
  });
}

void Reporter::after_fork() noexcept {
  is_started_ = false;
  // The handle names a thread that is not here: it can be neither joined nor destroyed.
  std::construct_at(&thread_);
  lib::replace_eventfd(stop_signal_, 0, 0);
  monitor_.reset();
  reported_counts_.clear();
  totals_.after_fork();
}

}  // namespace uroce::dropin
