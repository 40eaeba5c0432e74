#include "lib/device/device.h"

#include "lib/cm/service.h"
#include "lib/device/context.h"
#include "roce/base/secret.h"

namespace uroce::lib {
namespace {

constexpr uint32_t kSureToBePolled =
    UROCE_DEVICE_KEEPS_POLLING | UROCE_DEVICE_PROGRESS_THREAD | UROCE_DEVICE_DEDICATED_POLLING;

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
  constexpr size_t kLeastWindowMemory = 64 * 1024;
  roce::EngineOptions options;
  if (attr.window > kWidestWindow) {
    refuse(EINVAL, "uroce_device_attr.window is ", attr.window, ", over ", kWidestWindow);
  }
  options.window = attr.window;
  if (attr.window_memory != 0) options.window_memory = attr.window_memory;
  if (options.window_memory < kLeastWindowMemory) {
    refuse(EINVAL, "uroce_device_attr.window_memory is ", attr.window_memory, ", under ",
           kLeastWindowMemory);
  }
  options.repairs = (attr.flags & UROCE_DEVICE_TEXTBOOK_RECOVERY) == 0;
  options.controls_congestion = (attr.flags & UROCE_DEVICE_NO_CONGESTION_CONTROL) == 0;
  options.delays_acks = options.repairs && (attr.flags & kSureToBePolled) != 0;
  return options;
}

size_t engine_count(pmd::Port& port) {
  const size_t count = port.links().size();
  if (count > roce::kMaxEngines)
    refuse(EINVAL, "a device has ", roce::kMaxEngines, " engines at most");
  return count;
}

}  // namespace

Device::Device(std::unique_ptr<pmd::Port> port, const uroce_device_attr& attr)
    : flags_(checked_flags(attr.flags)),
      seeded_secrets_(attr.seed != 0 ? std::optional<Random>(attr.seed) : std::nullopt),
      port_(std::move(port)),
      quota_(attr.limits),
      resources_(id_policy(), [this] { return now(); }),
      handover_(engine_count(*port_)),
      events_(name_.verbs(), contexts, handover_.engines() > 1) {
  for (wire::Link* link : port_->links()) {
    const roce::EngineParts parts{*link,
                                  port_->network(),
                                  resources_,
                                  events_,
                                  handover_,
                                  engines_.size(),
                                  engines_.empty() ? nullptr : &engine(),
                                  [this] { return now(); }};
    engines_.push_back(std::make_unique<LockedEngine>(parts, engine_options(attr), needs_locks()));
    pmd::move_to_node(*engines_.back(), port_->node_of(parts.index));
  }
  if (engines_.size() > 1) resources_.keys.window_lock.enable();
  if (pmd::Sharing* shared = sharing()) shared->serve(resources_, engine().management());
  connection_manager = std::make_unique<CmService>(*this);
  if (has(UROCE_DEVICE_PROGRESS_THREAD)) {
    const DeviceLock owner(engines_);
    progress_ = std::make_unique<Progress>(*this);
    engines_.progress = progress_.get();
    progress_->start();
  }
}

Device::~Device() {
  presence.reset();
  if (progress_) progress_->stop();
  connection_manager.reset();
  engine().management().set_agent(nullptr);
}

roce::IdPolicy Device::id_policy() {
  return {[this] { return new_secret(); }, has(UROCE_DEVICE_PREDICTABLE_IDS)};
}

uint64_t Device::new_secret() { return seeded_secrets_ ? seeded_secrets_->next() : draw_secret(); }

pmd::Sharing* Device::sharing() { return dynamic_cast<pmd::Sharing*>(&port_->underlying()); }

Device& Device::of(ibv_context* context) { return Context::of(context).device(); }

DeviceLock Device::lock() {
  if (is_dormant_) revive();
  DeviceLock owner(engines_);
  const Time time = now();
  pmd::unblock_faults_once();
  for (const auto& engine : engines_) engine->catch_up(time);
  return owner;
}

bool Device::visit(const std::function<void()>& call) {
  if (!needs_locks()) return deferred_call_.submit_and_wait(call);
  const auto owner = lock();
  call();
  return true;
}

[[gnu::noinline]] size_t Device::step() {
  size_t frames = 0;
  for (const auto& engine : engines_) frames += step(*engine);
  return frames;
}

[[gnu::noinline]] size_t Device::poll_all() {
  const size_t frames = step();
  if (progress_) progress_->note_poll(frames);
  return frames;
}

void Device::ring(roce::Qp& qp) {
  LockedEngine& engine = engine_of(qp);
  Progress* const progress = progress_.get();
  if (progress != nullptr) progress->note_post(writes_placed());
  if (has(UROCE_DEVICE_DEDICATED_POLLING) || !engine.lock.try_lock()) {
    engine.scheduler().ring_doorbell(qp);
    if (progress != nullptr) progress->wake_by(Time{});
    return;
  }
  const std::lock_guard owner(engine.lock, std::adopt_lock);
  engine.notify_posted(qp);
  if (engine.posts.goes_at_once(engine, qp, progress != nullptr) && has_port_) {
    pmd::unblock_faults_once();
    engine.transmit(now());
  }
  if (progress != nullptr && progress->is_resting()) progress->wake_by(engine.next_deadline());
}

void Device::set_recovery(uint32_t flags) {
  if ((flags & ~(UROCE_DEVICE_TEXTBOOK_RECOVERY | UROCE_DEVICE_NO_CONGESTION_CONTROL)) != 0) {
    refuse(EINVAL, "the other device flags are fixed when it is opened");
  }
  if (quota_.used().qp != 0) refuse(EBUSY, "the device has QPs: destroy them first");
  const auto options = engine_options({.flags = flags | (flags_ & kSureToBePolled),
                                       .window = engine().options().window,
                                       .window_memory = engine().options().window_memory});
  for (const auto& engine : engines_) engine->set_options(options);
}

uint32_t Device::writes_placed() const {
  uint32_t writes = 0;
  for (const auto& engine : engines_) writes += engine->writes_placed();
  return writes;
}

roce::PortCounters Device::counters() const {
  roce::PortCounters total;
  for (const auto& engine : engines_) total.add(engine->counters());
  return total;
}

void Device::note_sleep() {
  for (const auto& engine : engines_) engine->note_sleep();
}

Time Device::next_deadline() const {
  Time deadline = kNever;
  for (const auto& engine : engines_) deadline = std::min(deadline, engine->next_deadline());
  return deadline;
}

}  // namespace uroce::lib
