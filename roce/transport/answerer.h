// Sends what a reliable responder owes, in PSN order: its replies, and only then an ACK or NAK.
#pragma once

#include "roce/transport/engine.h"

namespace uroce::roce {

class Answerer {
 public:
  Answerer(Engine& engine, Qp& qp) : engine_(engine), qp_(qp), state_(qp.responder) {}

  /// Sends up to `quota` reply packets, and asks for another turn if more is due. The outbox has
  /// room for those.
  void serve(uint32_t quota);

 private:
  void answer();
  bool trails_reply(Psn psn);
  void repeat_end_of_reply();
  bool send_train(Reply& reply, uint32_t packets);
  void send_reply_packet(Reply& reply);
  void refuse_read(Reply& reply, Cause cause);
  void send_answer(Psn psn, uint8_t syndrome);
  [[nodiscard]] wire::Aeth aeth(uint8_t syndrome, uint32_t msn) const;

  Engine& engine_;
  Qp& qp_;
  ResponderState& state_;
};

}  // namespace uroce::roce
