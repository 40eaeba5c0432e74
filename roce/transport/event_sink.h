// How an engine tells the program of something.
#pragma once

#include <infiniband/verbs.h>

namespace uroce::roce {

class CompletionQueue;
struct Qp;
struct SharedReceiveQueue;

/// None of these may throw, and several engines may call at once.
class EventSink {
 public:
  virtual ~EventSink() = default;
  virtual void qp_event(Qp& qp, ibv_event_type type) = 0;
  virtual void port_event(ibv_event_type type) = 0;
  virtual void srq_limit_reached(SharedReceiveQueue& srq) = 0;
  virtual void cq_overran(CompletionQueue& cq) = 0;
  /// An armed CQ has the entry that it was waiting for.
  virtual void cq_fired(CompletionQueue& cq) = 0;
};

}  // namespace uroce::roce
