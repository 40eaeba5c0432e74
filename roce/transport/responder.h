// Checks and executes one request packet of a connected QP. It only schedules the ACK or response,
// which the response sender sends, so that a burst of requests shares one ACK.
#pragma once

#include "roce/transport/context.h"

namespace uroce::roce {

class Responder {
 public:
  /// `opcode` is the packet's. Where it is a constant, the compiler drops the other opcodes' code.
  Responder(Context& context, Qp& qp, const wire::Packet& packet, uint8_t opcode)
      : context_(context),
        qp_(qp),
        state_(qp.responder),
        packet_(packet),
        info_(wire::kOpcodes[opcode]),
        transport_(wire::transport_of(opcode)) {}

  void receive() { transport_ == wire::Transport::uc ? receive_unreliable() : receive_reliable(); }
  /// For a reliable request with the expected PSN, while there is no gap, NAK or failure.
  void receive_in_sequence();

 private:
  /// For calls that are not inlined. They get a copy, so that this object can stay in registers.
  [[nodiscard]] Responder copy() const { return *this; }

  // responder.cpp: sequence, and SEND and WRITE.
  void receive_reliable();
  void receive_unreliable();
  void abandon_message();
  void receive_out_of_sequence();
  static void execute_held(Context& context, Qp& qp, const wire::Packet& packet);
  void acknowledge();
  void refuse(Cause cause);
  void count_refusal(Cause cause);
  Cause execute();
  [[nodiscard]] Cause check_order_and_size() const;
  Cause find_xrc_srq();
  Cause execute_send(uint32_t offset);
  /// Returns the receive's id, if the packet is a whole message and has filled one of the SRQ's.
  std::optional<uint64_t> fill_shared_receive(SharedReceiveQueue& shared);
  Cause fill(const ReceiveRequest& receive, Serial domain, uint32_t offset);
  Cause execute_write(uint32_t offset);
  [[nodiscard]] SharedReceiveQueue* srq() const { return xrc_srq_ != nullptr ? xrc_srq_ : qp_.srq; }
  [[nodiscard]] CompletionQueue& receive_cq() const {
    return xrc_srq_ != nullptr ? *xrc_srq_->cq : *qp_.receive_cq;
  }
  /// The PD against which the peer's keys are checked.
  [[nodiscard]] Serial pd() const { return xrc_srq_ != nullptr ? xrc_srq_->pd : qp_.pd; }
  [[nodiscard]] auto hold(MemoryKey key) const { return context_.keys().hold(key); }
  [[nodiscard]] AccessResult check(const RemoteRange& range, uint32_t rights) const {
    return context_.keys().check_remote(range, pd(), qp_.serial, rights);
  }
  [[nodiscard]] bool qp_allows(uint32_t rights) const {
    return (qp_.attributes.access & rights) == rights;
  }

  // responder_read_atomic.cpp: the requests that get a response of their own.
  Cause execute_with_response();
  Cause accept_read(Response& response, Bytes& memory) const;
  /// `latest` is being executed for the first time, after which the ring ends at `end_response`.
  void forget_cached_reads(const Response& latest, uint32_t end_response) const;
  Cause execute_atomic(Response& response) const;
  [[nodiscard]] Cause execute_flush() const;
  void replay();
  void keep_behind_parts(Response& response);

  // responder_read_parts.cpp: the READs for which a uroce peer needs no resource kept.
  [[nodiscard]] bool ends_new_read(const Response& part) const;
  Cause execute_part();
  bool answer_part_ahead();
  void answer_part_again();
  Cause accept_part(Response& part) const;
  void queue_part(const Response& part);

  Context& context_;
  Qp& qp_;
  ResponderState& state_;
  const wire::Packet& packet_;
  const wire::OpcodeInfo& info_;
  wire::Transport transport_;
  SharedReceiveQueue* xrc_srq_ = nullptr;
};

}  // namespace uroce::roce
