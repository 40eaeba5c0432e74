#include "lib/device/object.h"

#include <thread>

#include "lib/device/context.h"

namespace uroce::lib {
namespace {

struct KindInfo {
  const char* noun;
  Quota::Field limit;
  const char* users;
};

constexpr std::array<KindInfo, static_cast<size_t>(Kind::count)> kKinds = {{
    {"QP", &uroce_limits::qp, ""},
    {"SRQ", &uroce_limits::srq, "QPs"},
    {"window", &uroce_limits::mw, ""},
    {"region", &uroce_limits::mr, ""},
    {"address handle", &uroce_limits::ah, ""},
    {"CQ", &uroce_limits::cq, "QPs or SRQs"},
    {"completion channel", nullptr, "CQs"},
    {"device memory", nullptr, "regions"},
    {"XRC domain", &uroce_limits::xrcd, "QPs or SRQs"},
    {"PD", &uroce_limits::pd, "other objects"},
    {"thread domain", nullptr, "parent domains"},
}};

const KindInfo& about(Kind kind) { return kKinds[static_cast<size_t>(kind)]; }

}  // namespace

Object::Object(Context& context, Kind kind) : context_(context), kind_(kind) {
  device().check_has_port();
  if (about(kind).limit != nullptr) device().quota().take(about(kind).limit);
  context.adopt(kind, *this);
}

Object::~Object() {
  context_.events().forget(*this);
  if (about(kind_).limit != nullptr) device().quota().give_back(about(kind_).limit);
}

Device& Object::device() const { return context_.device(); }

void Object::check_unused() const {
  if (users_ != 0)
    refuse(EBUSY, "the ", about(kind_).noun, " is still used by ", about(kind_).users);
}

void Object::announce(const ibv_async_event& event) { context_.events().push(this, event); }

void wait_for_acknowledgements(Object& object, DeviceLock& owner) {
  object.check_unused();
  while (object.has_open_events()) {
    owner.unlock();
    std::this_thread::sleep_for(std::chrono::microseconds(100));
    owner = object.device().lock();
    object.check_unused();
  }
}

// A program with a progress thread may post, never poll, and tear down. Hardware would have sent it
// all by then.
static void send_what_is_posted(Device& device) {
  constexpr int kMostBursts = 64;
  if (device.progress() == nullptr || !device.has_port()) return;
  for (const auto& engine : device.engines()) {
    for (int burst = 0; burst < kMostBursts && engine->transmit(device.now()) != 0;) ++burst;
  }
}

int destroy(Object& object) noexcept {
  return errno_of([&] {
    auto owner = object.device().lock();
    send_what_is_posted(object.device());
    wait_for_acknowledgements(object, owner);
    delete &object;
  });
}

}  // namespace uroce::lib
