#include "app/run/environment.h"

#include <unistd.h>

#include <map>
#include <random>

#include "lib/dropin/job.h"
#include "pmd/kernel/capture_file.h"
#include "pmd/shared/open.h"
#include "pmd/udp/endpoint.h"

namespace uroce::app {
namespace {

using namespace dropin;

std::map<std::string, std::string> changes;

std::string joined(const std::string& first, const std::string& second) {
  return first.empty() || second.empty() ? first + second : first + ":" + second;
}

std::string preloadable(const std::filesystem::path& library) {
  if (library.native().find_first_of(" :;$") != std::string::npos) {
    refuse(EINVAL, "LD_PRELOAD cannot hold '", printable(library.native()),
           "': move it to a path with no space, colon, semicolon or dollar sign");
  }
  return library;
}

/// Also refuses a name that this host does not have, before the program starts.
std::string describe_udp(const PortOptions& port) {
  return text(port.udp_buffer, port.udp_offload ? " 1 " : " 0 ", udp::Endpoint(port.udp).name());
}

std::string fresh_name() {
  std::random_device source;
  return text(getpid(), "-", source());
}

std::string start_capture(const std::string& path) {
  const int error = pmd::CaptureFile::create(path).error();
  if (error != 0) refuse(error, "cannot write '", printable(path), "': ", describe_errno(error));
  return std::filesystem::absolute(path);
}

}  // namespace

void set_variable(const char* name, const std::string& value) {
  if ((value.empty() ? unsetenv(name) : setenv(name, value.c_str(), 1)) != 0) {
    refuse_with_errno("cannot set ", name);
  }
  changes[name] = value;
}

std::string changed_variables() {
  std::string lines;
  for (const auto& [name, value] : changes) {
    if (value.find_first_of("\r\n") != std::string::npos)
      refuse(EINVAL, name, " cannot be printed, because its value has a line break");
    lines += text(name, "=", value, "\n");
  }
  return lines;
}

void describe_device(const RunOptions& options, const std::filesystem::path& direct_library) {
  if (options.is_direct && access(direct_library.c_str(), F_OK) != 0) {
    refuse(ENOENT,
           "this PORT needs DPDK: install the package uroce, or build without -Ddpdk=false");
  }
  if (options.verbose) set_variable(kVerboseVariable, "1");
  const RecoveryOptions& recovery = options.recovery;
  if (recovery.window_memory != 0)
    set_variable(kWindowMemoryVariable, text(recovery.window_memory));
  if (recovery.is_textbook) set_variable(kTextbookVariable, "1");
  if (recovery.ignores_congestion) set_variable(kNoCongestionControlVariable, "1");
  // Inside another uroce-run, the program stays on that one's device unless it is given its own.
  if (!options.is_direct && !options.is_on_udp && !options.is_private) return;
  set_variable(kUdpVariable, options.is_on_udp ? describe_udp(options.port.settings) : "");
  set_variable(kPrivateVariable, options.is_private ? fresh_name() : "");
  set_variable(kDirectLibraryVariable, options.is_direct ? direct_library : "");
  set_variable(kDirectPortVariable, options.is_direct ? join_words(options.port_words) : "");
}

// Inside another uroce-run, the program stays in that one's job, and keeps what it is not given
// anew.
void describe_tests(const TestOptions& options) {
  const pmd::Impairment& faults = options.impairment;
  if (faults.any()) {
    set_variable(kImpairmentVariable, text(faults.seed, " ", faults.loss, " ", faults.duplication,
                                           " ", faults.reordering));
  }
  if (options.delay != Duration()) set_variable(kDelayVariable, text(options.delay.count()));
  if (!options.limits.empty())
    set_variable(kLimitsVariable, variable(kLimitsVariable) + options.limits);
  if (options.reports) set_variable(kReportVariable, "1");
  if (!options.capture.empty()) set_variable(kCaptureVariable, start_capture(options.capture));
  if (options.watches_frames() && variable(kJobVariable).empty()) {
    set_variable(kJobVariable,
                 Job::new_path(shared::runtime_folder(variable(kRuntimeDirVariable))));
  }
}

void preload(const std::filesystem::path& library) {
  const std::string earlier = variable("LD_PRELOAD");
  if (earlier.find(library) != std::string::npos) return;
  set_variable("LD_PRELOAD", joined(earlier, preloadable(library)));
  // AddressSanitizer wants to be the first library, but works behind this one.
  set_variable("ASAN_OPTIONS", joined("verify_asan_link_order=0", variable("ASAN_OPTIONS")));
}

}  // namespace uroce::app
