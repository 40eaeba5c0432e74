// Puts the engines' events into the queues of the verbs objects and contexts that they concern.
#pragma once

#include <vector>

#include "roce/base/spin_lock.h"
#include "roce/transport/event_sink.h"

namespace uroce::lib {

class Context;

class EventDispatcher final : public roce::EventSink {
 public:
  EventDispatcher(const ibv_device& device, const std::vector<Context*>& contexts,
                  bool has_several_engines)
      : device_(device), contexts_(contexts), lock_(has_several_engines) {}

  void port_event(ibv_event_type type) override;
  void qp_event(roce::Qp& qp, ibv_event_type type) override;
  void srq_limit_reached(roce::SharedReceiveQueue& srq) override;
  void cq_overran(roce::CompletionQueue& cq) override;
  void cq_fired(roce::CompletionQueue& cq) override;

 private:
  const ibv_device& device_;
  const std::vector<Context*>& contexts_;
  /// Keeps engines apart while they queue events. A reader of events holds every engine's lock.
  SpinLock lock_;
};

}  // namespace uroce::lib
