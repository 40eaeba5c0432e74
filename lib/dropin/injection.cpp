#include "lib/dropin/injection.h"

#include "lib/device/context.h"
#include "lib/dropin/injected_events.h"
#include "lib/dropin/settings.h"
#include "lib/verbs/qp.h"

namespace uroce::dropin {
namespace {

lib::Qp* find_qp(const lib::Device& device, uint32_t number) {
  for (const lib::Context* context : device.contexts) {
    for (const lib::Object& object : context->objects(lib::Kind::qp)) {
      lib::Qp& qp = static_cast<const lib::QpHandle&>(object).qp();
      // A forked child has dead copies of its parent's.
      if (value_of(qp.number) == number && qp.cause != roce::Cause::inherited) return &qp;
    }
  }
  return nullptr;
}

}  // namespace

void apply_injected_events(lib::Device& device) {
  const InjectedEvents events(device_folder());
  const std::set<int> numbers = events.requested_qp_failures();
  const auto owner = device.lock();
  device.port().network().set_disabled(events.is_link_down());
  device.engine().catch_up(device.now());
  for (const int number : numbers) {
    lib::Qp* qp = find_qp(device, number);
    if (qp == nullptr || !events.take_qp_failure(number) || qp->state == IBV_QPS_ERR) continue;
    // The event goes before IBV_EVENT_QP_LAST_WQE_REACHED. A query of the QP waits for the lock.
    qp->announce(IBV_EVENT_QP_FATAL);
    device.engine_of(*qp).fail(*qp, roce::Cause::injected);
  }
}

}  // namespace uroce::dropin
