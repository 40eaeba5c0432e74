#include "lib/device.h"

#include <poll.h>

#include <random>
#include <set>

#include "lib/cm/service.h"
#include "lib/context.h"
#include "lib/fault_handler.h"
#include "lib/verbs/cq.h"
#include "lib/verbs/qp.h"
#include "lib/verbs/srq.h"

namespace uroce::lib {
namespace {

uint32_t checked_flags(uint32_t flags) {
  constexpr uint32_t kKnown =
      UROCE_DEVICE_SINGLE_THREADED | UROCE_DEVICE_PREDICTABLE_IDS | UROCE_DEVICE_GUARD_MEMORY;
  if ((flags & ~kKnown) != 0) refuse(EOPNOTSUPP, "uroce_device_attr.flags has unknown bits");
  return flags;
}

uint64_t fresh_seed() {
  std::random_device source;
  return uint64_t{source()} << 32 | source();
}

roce::EngineOptions engine_options(const uroce_device_attr& attr) {
  constexpr uint32_t kWidestWindow = 65'536;
  roce::EngineOptions options;
  if (attr.window > kWidestWindow) {
    refuse(EINVAL, "uroce_device_attr.window is ", attr.window, ", over ", kWidestWindow);
  }
  if (attr.window != 0) options.window = attr.window;
  return options;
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
      lock_(needs_locks()),
      port_(std::move(port)),
      quota_(attr.limits),
      resources_({seed_, has(UROCE_DEVICE_PREDICTABLE_IDS)}),
      engine_(port_->link(), port_->network(), resources_, *this, engine_options(attr)) {
  if (has(UROCE_DEVICE_GUARD_MEMORY)) catch_memory_faults();
  connection_manager = std::make_unique<CmService>(*this);
}

Device::~Device() {
  connection_manager.reset();
  engine_.management().set_agent(nullptr);
}

Device& Device::of(ibv_context* context) { return Context::of(context).device(); }

std::unique_lock<FairLock> Device::lock() {
  std::unique_lock owner(lock_);
  engine_.catch_up(port_->now());
  return owner;
}

// Most ports have no receive interrupt, so it polls while there is traffic, and then between naps.
int Device::wait(const EventFd& channel, const std::function<bool()>& take) {
  constexpr Duration kSpinTime = std::chrono::microseconds(100);
  constexpr Duration kLongestNap = std::chrono::milliseconds(1);
  std::optional<bool> blocks;
  for (Time active = now();;) {
    if (poll() > 0) active = now();
    if (const auto owner = lock(); take()) return 0;
    if (!blocks) blocks = channel.blocks();
    if (!*blocks) return EAGAIN;
    const Duration idle = now() - active;
    if (idle < kSpinTime) continue;
    pollfd readable{channel.fd(), POLLIN};
    const timespec nap{0, std::min(idle / 4, kLongestNap).count()};
    if (ppoll(&readable, 1, &nap, nullptr) < 0 && errno == EINTR) return EINTR;
  }
}

void Device::port_event(ibv_event_type type) {
  for (Context* context : contexts) {
    context->events().push(nullptr,
                           {.element = {.port_num = roce::kPortNumber}, .event_type = type});
  }
}

void Device::qp_event(roce::Qp& qp, ibv_event_type type) { static_cast<Qp&>(qp).announce(type); }

void Device::srq_limit_reached(roce::SharedReceiveQueue& srq) {
  Srq& owner = static_cast<Srq&>(srq);
  owner.announce({.element = {.srq = &owner.verbs}, .event_type = IBV_EVENT_SRQ_LIMIT_REACHED});
}

void Device::cq_overran(roce::CompletionQueue& cq) {
  Cq& owner = static_cast<Cq&>(cq);
  owner.announce({.element = {.cq = owner.plain()}, .event_type = IBV_EVENT_CQ_ERR});
}

void Device::cq_fired(roce::CompletionQueue& cq) { static_cast<Cq&>(cq).fire(); }

}  // namespace uroce::lib
