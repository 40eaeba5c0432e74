// The control messages between two testpmds.
#pragma once

#include "app/testpmd/traffic/qp_set.h"

namespace uroce::testpmd {

/// What a source or a sink has done in a run.
struct Tally {
  uint64_t messages = 0;
  uint64_t checked_bytes = 0;
  uint64_t nanoseconds = 0;
};

struct Message {
  enum class Kind : uint8_t {
    kOffer,    ///< From the initiator: the `plan` of the next run, and its `ids`.
    kReady,    ///< The target's answer, with its `ids`.
    kStart,    ///< In a bidirectional run: the initiator's QPs can now receive.
    kFinish,   ///< From an end that has sent all its traffic, with its `tally`.
    kResult,   ///< The answer to that, with the `tally` of what arrived.
    kStop,     ///< The target was interrupted, and asks the initiator to finish early.
    kGoodbye,  ///< The sender is closing. It has failed if it gives a `reason`.
    kHeartbeat,
  } kind = Kind::kHeartbeat;
  Plan plan;
  QpSetIds ids;
  Tally tally;
  std::string reason;
};

/// The private data of a connection request. Its last digit changes whenever the messages do.
inline constexpr std::string_view kProtocolVersion = "uroce-testpmd 2\n";

inline constexpr size_t kLongestReason = 512;
inline constexpr size_t kLargestEncoding = 8 * kLongestReason + kMostQps * sizeof("16777215");

std::string encode(Message message);

/// Throws Error if the bytes are not exactly one message.
Message decode(std::string_view bytes);

}  // namespace uroce::testpmd
