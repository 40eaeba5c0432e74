#pragma once

#include "app/testpmd/end.h"

namespace uroce::testpmd {

/// An end whose QP numbers, PSNs and key were set by hand. It sends nothing but the traffic
/// itself, so its peer may be anything that speaks RoCEv2.
class HandSetEnd final : public End {
 public:
  HandSetEnd(const Device& device, const Settings& settings);

 private:
  void advance(Instant now) override;
  void wind_down(Instant now) override;
  [[nodiscard]] std::string explain_silence() const override;

  void start(Instant now);
  void tend_initiator(Instant now);
  void tend_target(Instant now);
  void conclude(Instant now);
  [[noreturn]] void fail_on_silence() const;

  uint64_t messages_ = 0;
  /// When `messages_` last grew, or the wait for the first began.
  Instant last_progress_;
};

}  // namespace uroce::testpmd
