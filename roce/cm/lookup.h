// Service ID resolution (SIDR): finds the number and Q_Key of the UD QP that serves a port.
#pragma once

#include "roce/cm/exchange.h"

namespace uroce::cm {

class Lookup final : public Exchange {
 public:
  Lookup(Host& host, ExchangeOwner& owner, const Path& path) : Exchange(host, owner, path) {}

  /// The active side starts with send_request(), which throws Error if the private data is too
  /// long. The passive side starts with take_request().
  void send_request(const Service& service, const ConnParams& params, const Options& options,
                    Time now);
  void take_request(uint64_t transaction, const SidrReq& request);

  bool receive(const Message& message, Time now) override;
  void accept(const ConnParams& params, const Options& options, Time now) override;
  void reject(RejectReason reason, Bytes private_data, Time now) override;

 private:
  enum class State : uint8_t { idle, request_sent, request_received, done };

  void abandon(Time now) override;
  void give_up(int error, Time now) override;
  void finish() override {}

  void take_reply(const SidrRep& reply);
  void answer(SidrRep reply, Bytes private_data, Time now);

  State state_ = State::idle;
  uint64_t transaction_ = 0;
  CommId requester_id_{};
  Service service_;
};

}  // namespace uroce::cm
