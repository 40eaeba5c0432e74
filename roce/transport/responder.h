// Checks and executes one request packet of a connected QP. What it owes in return is left for the
// Answerer, so that a burst of requests shares one ACK.
#pragma once

#include "roce/transport/engine.h"

namespace uroce::roce {

/// Makes an ACK or NAK due.
void owe(Engine& engine, Qp& qp, uint8_t syndrome);

/// Reports a hole that has outlasted any reordering, and gives up one that is never filled.
void wake_for_gap(Engine& engine, Qp& qp);

class Responder {
 public:
  Responder(Engine& engine, Qp& qp, const wire::Packet& packet)
      : engine_(engine),
        qp_(qp),
        state_(qp.responder),
        packet_(packet),
        info_(*packet.info),
        srq_(qp.srq),
        pd_(qp.pd) {}

  void receive() { qp_.is_reliable() ? receive_reliable() : receive_unreliable(); }

 private:
  // responder.cpp: sequence, and SEND and WRITE.
  void receive_reliable();
  void receive_unreliable();
  void abandon_message();
  void receive_in_turn();
  void count_refusal(Cause cause);
  Cause execute();
  [[nodiscard]] Cause check_order_and_size() const;
  Cause find_xrc_srq();
  Cause execute_send();
  Cause execute_write();
  [[nodiscard]] auto hold(MemoryKey key) const { return engine_.resources().keys.hold(key); }
  [[nodiscard]] AccessResult check(const RemoteRange& range, uint32_t rights) const {
    return engine_.resources().keys.check_remote(range, pd_, qp_.serial, rights);
  }
  [[nodiscard]] bool qp_allows(uint32_t rights) const {
    return (qp_.attributes.access & rights) == rights;
  }

  // responder_gaps.cpp: what comes behind a missing request.
  void receive_ahead();
  void consider_gap();
  void note_resend();
  void take_up_held(bool was_reported);

  // responder_replies.cpp: the requests that get a reply of their own.
  Cause execute_with_reply();
  Cause accept_read(Reply& reply) const;
  Cause execute_atomic(Reply& reply) const;
  [[nodiscard]] Cause execute_flush() const;
  void replay();

  Engine& engine_;
  Qp& qp_;
  ResponderState& state_;
  const wire::Packet& packet_;
  const wire::OpcodeInfo& info_;
  SharedReceiveQueue* srq_;
  /// In which the peer's keys are valid.
  Serial pd_;
};

}  // namespace uroce::roce
