// What two testpmds tell each other. For each run the initiator sends Offer, hears Ready, runs the
// traffic, sends Finish and hears Result; after the last it sends Goodbye.
#pragma once

#include <string>
#include <variant>
#include <vector>

#include "app/testpmd/traffic/qp_set.h"

namespace uroce::testpmd {

struct Offer {
  Plan plan;
  QpSetIds ids;
};

struct Ready {
  QpSetIds ids;
};

struct Finish {
  uint64_t messages = 0;
  uint64_t checked_bytes = 0;
  uint64_t nanoseconds = 0;
};

struct Result {
  uint64_t messages = 0;
  uint64_t checked_bytes = 0;
};

struct Goodbye {};

/// The target was interrupted, and asks for an early Finish.
struct Stop {};

/// Either end has failed.
struct Abort {
  std::string reason;
};

struct Heartbeat {};

using Message = std::variant<Offer, Ready, Finish, Result, Goodbye, Stop, Abort, Heartbeat>;

/// The private data of a connection request. Its last digit changes whenever the messages do.
inline constexpr std::string_view kProtocolVersion = "uroce-testpmd 1\n";

inline constexpr size_t kLargestEncoding = 1024 + kMostQps * sizeof(uint64_t);

std::vector<uint8_t> encode(Message message);

/// Throws Error if the bytes are not exactly one message.
Message decode(Bytes bytes);

}  // namespace uroce::testpmd
