#include "lib/device.h"

#include <poll.h>

#include <cstdio>
#include <random>
#include <set>
#include <thread>

#include "lib/cm/service.h"
#include "lib/context.h"
#include "lib/fault_handler.h"
#include "lib/log.h"
#include "lib/sharing.h"
#include "lib/verbs/cq.h"
#include "lib/verbs/qp.h"
#include "lib/verbs/srq.h"

namespace uroce::lib {
namespace {

uint32_t checked_flags(uint32_t flags) {
  constexpr uint32_t kOtherPollers = UROCE_DEVICE_PROGRESS_THREAD | UROCE_DEVICE_DEDICATED_POLLING;
  constexpr uint32_t kKnown = UROCE_DEVICE_SINGLE_THREADED | UROCE_DEVICE_PREDICTABLE_IDS |
                              UROCE_DEVICE_GUARD_MEMORY | kOtherPollers |
                              UROCE_DEVICE_TEXTBOOK_RECOVERY | UROCE_DEVICE_NO_CONGESTION_CONTROL |
                              UROCE_DEVICE_KEEPS_POLLING;
  if ((flags & UROCE_DEVICE_SINGLE_THREADED) != 0 && (flags & kOtherPollers) != 0) {
    refuse(EINVAL, "a single-threaded device cannot be polled by other threads");
  }
  if ((flags & ~kKnown) != 0) refuse(EOPNOTSUPP, "uroce_device_attr.flags has unknown bits");
  return flags;
}

roce::EngineOptions engine_options(const uroce_device_attr& attr) {
  constexpr uint32_t kWidestWindow = 65'536;
  roce::EngineOptions options;
  if (attr.window > kWidestWindow) {
    refuse(EINVAL, "uroce_device_attr.window is ", attr.window, ", over ", kWidestWindow);
  }
  if (attr.window != 0) options.window = attr.window;
  options.repairs = (attr.flags & UROCE_DEVICE_TEXTBOOK_RECOVERY) == 0;
  options.controls_congestion = (attr.flags & UROCE_DEVICE_NO_CONGESTION_CONTROL) == 0;
  options.acks_may_wait = (attr.flags & UROCE_DEVICE_KEEPS_POLLING) != 0;
  return options;
}

size_t engine_count(pmd::Port& port) {
  const size_t count = port.links().size();
  if (count > roce::Handover::kMaxEngines)
    refuse(EINVAL, "a device has ", roce::Handover::kMaxEngines, " engines at most");
  return count;
}

struct Names {
  std::mutex mutex;
  std::set<unsigned> taken;
};

// Never destroyed, as a program may close a device from an exit handler.
Names& names() {
  static auto* const all = new Names;
  return *all;
}

}  // namespace

Device::Identity::Identity() {
  const std::lock_guard guard(names().mutex);
  while (names().taken.contains(index)) ++index;
  const std::string name = text("uroce", index);
  names().taken.insert(index);
  verbs.node_type = IBV_NODE_CA;
  verbs.transport_type = IBV_TRANSPORT_IB;
  name.copy(verbs.name, sizeof verbs.name - 1);
}

Device::Identity::~Identity() {
  const std::lock_guard guard(names().mutex);
  names().taken.erase(index);
}

Device::Device(std::unique_ptr<pmd::Port> port, const uroce_device_attr& attr)
    : flags_(checked_flags(attr.flags)),
      seed_(attr.seed != 0 ? attr.seed : fresh_seed()),

      port_(std::move(port)),
      quota_(attr.limits),
      resources_({seed_, has(UROCE_DEVICE_PREDICTABLE_IDS)}),
      handover_(engine_count(*port_)),
      event_lock_(handover_.engines() > 1) {
  for (wire::Link* link : port_->links()) {
    const roce::EngineParts parts{*link,
                                  port_->network(),
                                  resources_,
                                  *this,
                                  handover_,
                                  lanes_.size(),
                                  lanes_.empty() ? nullptr : &engine()};
    lanes_.push_back(std::make_unique<Lane>(parts, engine_options(attr), needs_locks()));
    pmd::move_to_node(*lanes_.back(), port_->node_of(parts.index));
  }
  if (lanes_.size() > 1) resources_.keys.window_latch.engage();
  if (auto* sharing = dynamic_cast<Sharing*>(port_.get())) {
    sharing->serve(resources_, engine().management());
  }
  if (has(UROCE_DEVICE_GUARD_MEMORY)) catch_memory_faults();
  connection_manager = std::make_unique<CmService>(*this);
  if (has(UROCE_DEVICE_PROGRESS_THREAD)) {
    const DeviceLock owner(lanes_);
    progress_ = std::make_unique<Progress>(*this);
    lanes_.progress = progress_.get();
    progress_->start();
  }
}

Device::~Device() {
  presence.reset();
  if (progress_) progress_->stop();
  connection_manager.reset();
  engine().management().set_agent(nullptr);
}

uint64_t Device::fresh_seed() {
  std::random_device source;
  return uint64_t{source()} << 32 | source();
}

Device& Device::of(ibv_context* context) { return Context::of(context).device(); }

DeviceLock Device::lock() {
  if (is_dormant_) revive();
  DeviceLock owner(lanes_);
  const Time time = now();
  for (const auto& lane : lanes_) lane->catch_up(time);
  return owner;
}

struct Device::Visit {
  const std::function<void()>& call;
  std::exception_ptr failure;
  std::atomic<bool> is_over = false;
};

bool Device::visit(const std::function<void()>& call) {
  using namespace std::chrono_literals;
  if (needs_locks()) {
    const auto owner = lock();
    call();
    return true;
  }
  Visit visit{call};
  if (Visit* none = nullptr; !visitor_.compare_exchange_strong(none, &visit)) return false;
  for (const Time end = now() + 1s; !visit.is_over; std::this_thread::sleep_for(100us)) {
    if (Visit* ours = &visit; now() > end && visitor_.compare_exchange_strong(ours, nullptr)) {
      return false;
    }
  }
  if (visit.failure) std::rethrow_exception(visit.failure);
  return true;
}

void Device::receive_visitor() {
  Visit* visit = visitor_.exchange(nullptr);
  if (visit == nullptr) return;
  try {
    visit->call();
  } catch (...) {
    visit->failure = std::current_exception();
  }
  visit->is_over = true;
}

void Device::ring(roce::Qp& qp) {
  Lane& lane = Lane::of(qp);
  if (progress_) progress_->note_post(writes_placed());
  if (has(UROCE_DEVICE_DEDICATED_POLLING) || !lane.lock.try_lock()) {
    lane.scheduler().ring_doorbell(qp);
    if (progress_) progress_->wake_by(Time{});
    return;
  }
  const std::lock_guard owner(lane.lock, std::adopt_lock);
  lane.attend(qp);
  if (!has_port_) return;
  // The first post after a poll goes at once, for latency, and the rest wait to share a burst.
  // A program with a progress thread need never poll, so its first few go too.
  constexpr uint32_t kFew = 8;
  const uint32_t earlier = lane.posts_since_poll++;
  if (earlier == 0 || (progress_ && earlier < kFew && qp.sends.size() <= kFew))
    lane.transmit(now());
  if (progress_) progress_->wake_by(lane.next_deadline());
}

void Device::set_recovery(uint32_t flags) {
  if ((flags & ~(UROCE_DEVICE_TEXTBOOK_RECOVERY | UROCE_DEVICE_NO_CONGESTION_CONTROL)) != 0) {
    refuse(EINVAL, "the other device flags are fixed when it is opened");
  }
  if (quota_.used().qp != 0) refuse(EBUSY, "the device has QPs: destroy them first");
  const auto options = engine_options({.flags = flags | (flags_ & UROCE_DEVICE_KEEPS_POLLING),
                                       .window = engine().options().window});
  for (const auto& lane : lanes_) lane->set_options(options);
}

uint32_t Device::writes_placed() const {
  uint32_t writes = 0;
  for (const auto& lane : lanes_) writes += lane->writes_placed();
  return writes;
}

roce::PortCounters Device::counters() const {
  roce::PortCounters total;
  for (const auto& lane : lanes_) total.add(lane->counters());
  return total;
}

Time Device::next_deadline() const {
  Time deadline = kNever;
  for (const auto& lane : lanes_) deadline = std::min(deadline, lane->next_deadline());
  return deadline;
}

// When another thread polls too, the spin is bounded even under traffic: signals go unnoticed here.
int Device::spin(const EventFd& channel, const std::function<bool()>& take, Time& active) {
  constexpr Duration kSpinTime = std::chrono::microseconds(50);
  const NoCancel no_cancel;
  for (bool is_first = true;; is_first = false) {
    if (!has(UROCE_DEVICE_DEDICATED_POLLING) && poll() > 0 && !progress_) active = now();
    if (const auto owner = lock(); take()) return 0;
    if (is_first && !channel.blocks()) return EAGAIN;
    if (now() - active >= kSpinTime) return EINPROGRESS;
  }
}

int Device::wait(const EventFd& channel, const std::function<bool()>& take) {
  constexpr Duration kLongestNap = std::chrono::milliseconds(1);
  for (Time active = now();;) {
    const int result = spin(channel, take, active);
    if (progress_ && result != 0) progress_->take_over();
    if (result != EINPROGRESS) return result;
    if (progress_ || has(UROCE_DEVICE_DEDICATED_POLLING)) {
      std::shared_ptr<Bed> bed;
      {
        const NoCancel no_cancel;
        const auto owner = lock();
        if (take()) return 0;
        bed = channel.book_bed();
      }
      if (bed->sleep() != 0) return EINTR;
      continue;
    }
    // Nobody else polls, and most ports have no receive interrupt.
    pollfd readable{channel.fd(), POLLIN};
    const timespec nap{0, std::min((now() - active) / 4, kLongestNap).count()};
    if (ppoll(&readable, 1, &nap, nullptr) < 0 && errno == EINTR) return EINTR;
  }
}

void Device::port_event(ibv_event_type type) {
  if (type == IBV_EVENT_PORT_ACTIVE || type == IBV_EVENT_PORT_ERR) {
    std::array<char, 2 * sizeof identity_.verbs.name> line{};
    std::snprintf(line.data(), line.size(), "the link of %s is %s", identity_.verbs.name,
                  type == IBV_EVENT_PORT_ACTIVE ? "up" : "down");
    log_about(Topic::port, Level::info, line.data());
  }
  const std::lock_guard guard(event_lock_);
  for (Context* context : contexts) {
    context->events().push(nullptr,
                           {.element = {.port_num = roce::kPortNumber}, .event_type = type});
  }
}

void Device::qp_event(roce::Qp& qp, ibv_event_type type) {
  const std::lock_guard guard(event_lock_);
  static_cast<Qp&>(qp).announce(type);
}

void Device::srq_limit_reached(roce::SharedReceiveQueue& srq) {
  const std::lock_guard guard(event_lock_);

  Srq& owner = static_cast<Srq&>(srq);
  owner.announce({.element = {.srq = &owner.verbs}, .event_type = IBV_EVENT_SRQ_LIMIT_REACHED});
}

void Device::cq_overran(roce::CompletionQueue& cq) {
  const std::lock_guard guard(event_lock_);

  Cq& owner = static_cast<Cq&>(cq);
  owner.announce({.element = {.cq = owner.plain()}, .event_type = IBV_EVENT_CQ_ERR});
}

void Device::cq_fired(roce::CompletionQueue& cq) {
  const std::lock_guard guard(event_lock_);
  static_cast<Cq&>(cq).fire();
}

}  // namespace uroce::lib
