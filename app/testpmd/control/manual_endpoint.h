#pragma once

#include "app/testpmd/control/endpoint.h"

namespace uroce::testpmd {

/// An end whose QP numbers, PSNs and key were set by hand. It sends nothing but the traffic
/// itself, so its peer may be anything that speaks RoCEv2.
class ManualEndpoint final : public Endpoint {
 public:
  ManualEndpoint(const Device& device, const Settings& settings);

 private:
  void advance(Instant now) override;
  void on_interrupt(Instant now) override;
  [[nodiscard]] std::string explain_timeout() const override;

  void start(Instant now);
  void step_initiator(Instant now);
  void step_target(Instant now);
  void conclude(Instant now);
  [[noreturn]] void fail_on_timeout() const;

  uint64_t messages_ = 0;
  /// When `messages_` last grew, or the wait for the first began.
  Instant last_progress_;
};

}  // namespace uroce::testpmd
