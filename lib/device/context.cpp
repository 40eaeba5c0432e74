#include "lib/device/context.h"

#include <uroce/verbs.h>

#include "lib/device/event_element.h"
#include "lib/device/event_wait.h"
#include "lib/device/open.h"
#include "lib/verbs/cq.h"
#include "lib/verbs/operations.h"
#include "lib/verbs/qp.h"
#include "lib/verbs/srq.h"

namespace uroce::lib {
namespace {

/// There are no interrupts to spread, but programs expect to have a choice.
constexpr int kCompletionVectors = roce::kMaxEngines;

Object* subject_of(const ibv_async_event& event) {
  struct Owner {
    Object* operator()(ibv_cq* cq) const { return &owner_of<Cq>(cq); }
    Object* operator()(ibv_srq* srq) const { return &owner_of<Srq>(srq); }
    Object* operator()(ibv_qp* qp) const { return &owner_of<QpHandle>(qp); }
  };
  return visit_element(event, Owner{});
}

}  // namespace

Context::Context(std::shared_ptr<Device> device) : device_(std::move(device)) {
  device_->check_has_port();
  verbs.sz = sizeof verbs;
  verbs.context.abi_compat = __VERBS_ABI_IS_EXTENDED;  // NOLINT(*-no-int-to-ptr)
  verbs.context.device = &device_->verbs();
  verbs.context.cmd_fd = -1;
  verbs.context.async_fd = events_.channel().fd();
  verbs.context.num_comp_vectors = kCompletionVectors;
  offer_all(verbs);
  const auto owner = device_->lock();
  device_->contexts.push_back(this);
}

Context::~Context() {
  const NoCancel no_cancel;
  const auto owner = device_->lock();
  send_pending_packets();
  for (Objects& objects : objects_) objects.clear_and_dispose(std::default_delete<Object>());
  std::erase(device_->contexts, this);
}

void Context::send_pending_packets() const {
  if (!device_->has_port()) return;
  for (const auto& engine : device_->engines()) engine->transmit(device_->now());
}

ibv_context* open_device(std::unique_ptr<pmd::Port> port, const uroce_device_attr* attr) {
  auto device = std::make_shared<Device>(std::move(port), read_sized(attr, "uroce_device_attr"));
  return (new Context(std::move(device)))->plain();
}

void with_port(ibv_context* context, const std::function<void(pmd::Port&)>& call) {
  Device& device = Device::of(context);
  const auto owner = device.lock();
  call(device.port());
  device.engine().catch_up(device.now());
}

void note_sleep(ibv_context* context) {
  Device& device = Device::of(context);
  const auto owner = device.lock_to_read();
  device.note_sleep();
}

Time next_deadline(ibv_context* context) {
  Device& device = Device::of(context);
  const auto owner = device.lock_to_read();
  return device.next_deadline();
}

}  // namespace uroce::lib

using uroce::lib::Context;

int uroce_close_device(ibv_context* context) {
  delete &Context::of(context);
  return 0;
}

int uroce_poll(ibv_context* context) {
  return static_cast<int>(Context::of(context).device().poll());
}

int uroce_engine_count(ibv_context* context) {
  return static_cast<int>(Context::of(context).device().engines().size());
}

int uroce_poll_engine(ibv_context* context, unsigned int engine) {
  uroce::lib::Device& device = Context::of(context).device();
  if (engine >= device.engines().size())
    return -uroce::lib::report_error(EINVAL, "the device has no such engine");
  return static_cast<int>(device.poll(device.engines()[engine].get()));
}

int uroce_set_recovery(ibv_context* context, uint32_t flags) {
  return uroce::lib::control(context,
                             [flags](uroce::lib::Device& device) { device.set_recovery(flags); });
}

int uroce_get_async_event(ibv_context* context, ibv_async_event* event) {
  uroce::lib::AsyncEvents& events = Context::of(context).events();
  errno = wait_for_event(Context::of(context).device(), events.channel(),
                         [&] { return events.take(*event); });
  return errno == 0 ? 0 : -1;
}

void uroce_ack_async_event(ibv_async_event* event) {
  if (auto* subject = uroce::lib::subject_of(*event)) subject->acknowledge_events(1);
}
