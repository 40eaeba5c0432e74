// The environment variables through which uroce-run talks to the library. They are not public.
#pragma once

#include <cstdlib>
#include <string>

namespace uroce::dropin {

inline constexpr const char* kPreloadedName = "liburoce-verbs.so";

inline constexpr const char* kRuntimeDirVariable = "UROCE_RUN_DIR";
/// Names the device of a job that has one to itself.
inline constexpr const char* kPrivateVariable = "UROCE_RUN_PRIVATE";
/// In direct mode: the path of the DPDK part, and the options for it.
inline constexpr const char* kDirectLibraryVariable = "UROCE_RUN_LIBRARY";
inline constexpr const char* kDirectPortVariable = "UROCE_RUN_PORT";
/// With --udp: the buffer size, whether to offload, and the endpoint's name, with spaces between.
inline constexpr const char* kUdpVariable = "UROCE_RUN_UDP";
inline constexpr const char* kVerboseVariable = "UROCE_RUN_VERBOSE";
/// In bytes.
inline constexpr const char* kWindowMemoryVariable = "UROCE_RUN_WINDOW_MEMORY";
inline constexpr const char* kTextbookVariable = "UROCE_RUN_TEXTBOOK";
inline constexpr const char* kNoCongestionControlVariable = "UROCE_RUN_NO_CONGESTION_CONTROL";
inline constexpr const char* kReportVariable = "UROCE_RUN_REPORT";
/// The path of the job's file, if its options need to see its frames.
inline constexpr const char* kJobVariable = "UROCE_RUN_JOB";
inline constexpr const char* kCaptureVariable = "UROCE_RUN_CAPTURE";
/// The seed, and the rates of loss, duplication and reordering, with spaces between.
inline constexpr const char* kImpairmentVariable = "UROCE_RUN_IMPAIRMENT";
/// In nanoseconds.
inline constexpr const char* kDelayVariable = "UROCE_RUN_DELAY";
/// Names and values, each followed by a space.
inline constexpr const char* kLimitsVariable = "UROCE_RUN_LIMITS";

/// Empty if it is not set.
inline std::string variable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

}  // namespace uroce::dropin
