#include "lib/device/event_dispatcher.h"

#include <cstdio>

#include "lib/base/log.h"
#include "lib/verbs/qp.h"

namespace uroce::lib {

void EventDispatcher::port_event(ibv_event_type type) {
  if (type == IBV_EVENT_PORT_ACTIVE || type == IBV_EVENT_PORT_ERR) {
    std::array<char, 2 * sizeof device_.name> line{};
    std::snprintf(line.data(), line.size(), "the link of %s is %s", device_.name,
                  type == IBV_EVENT_PORT_ACTIVE ? "up" : "down");
    log_about(Topic::port, Level::info, line.data());
  }
  const std::lock_guard guard(lock_);
  for (Context* context : contexts_) {
    context->events().push(nullptr,
                           {.element = {.port_num = roce::kPortNumber}, .event_type = type});
  }
}

void EventDispatcher::qp_event(roce::Qp& qp, ibv_event_type type) {
  const std::lock_guard guard(lock_);
  static_cast<Qp&>(qp).announce(type);
}

void EventDispatcher::srq_limit_reached(roce::SharedReceiveQueue& srq) {
  const std::lock_guard guard(lock_);
  Srq& owner = static_cast<Srq&>(srq);
  owner.announce({.element = {.srq = &owner.verbs}, .event_type = IBV_EVENT_SRQ_LIMIT_REACHED});
}

void EventDispatcher::cq_overran(roce::CompletionQueue& cq) {
  const std::lock_guard guard(lock_);
  Cq& owner = static_cast<Cq&>(cq);
  owner.announce({.element = {.cq = owner.plain()}, .event_type = IBV_EVENT_CQ_ERR});
}

void EventDispatcher::cq_fired(roce::CompletionQueue& cq) {
  const std::lock_guard guard(lock_);
  static_cast<Cq&>(cq).fire();
}

}  // namespace uroce::lib
