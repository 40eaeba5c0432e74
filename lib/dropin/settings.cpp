#include "lib/dropin/settings.h"

#include <sys/stat.h>

#include <charconv>
#include <cstdio>
#include <sstream>

#include "lib/device/quota.h"
#include "lib/dropin/variables.h"
#include "pmd/kernel/descriptor.h"

namespace uroce::dropin {
namespace {

TestSettings read_test_settings() {
  TestSettings tests{.job_path = variable(kJobVariable),
                     .capture_path = variable(kCaptureVariable),
                     .delay = Duration(std::strtoll(variable(kDelayVariable).c_str(), nullptr, 10)),
                     .lowered_limits = variable(kLimitsVariable),
                     .reports = !variable(kReportVariable).empty()};
  if (const std::string rates = variable(kImpairmentVariable); !rates.empty()) {
    pmd::Impairment& faults = tests.impairment;
    std::istringstream(rates) >> faults.seed >> faults.loss >> faults.duplication >>
        faults.reordering;
  }
  return tests;
}

uint32_t read_recovery_flags() {
  uint32_t flags = 0;
  if (!variable(kTextbookVariable).empty()) flags |= UROCE_DEVICE_TEXTBOOK_RECOVERY;
  if (!variable(kNoCongestionControlVariable).empty()) flags |= UROCE_DEVICE_NO_CONGESTION_CONTROL;
  return flags;
}

}  // namespace

uroce_limits TestSettings::limits() const {
  uroce_limits all{.size = sizeof all};
  std::istringstream words(lowered_limits);
  std::string name;
  for (uint64_t value = 0; words >> name >> value;) lib::lower_limit(all, name, value);
  return all;
}

udp::Options read_udp_options() {
  // Traffic would otherwise stop with no sign of why, so these lines do not wait for --verbose.
  udp::Options options{.log = [](std::string_view line) {
    std::fprintf(stderr, "uroce: %.*s\n", static_cast<int>(line.size()), line.data());
  }};
  if (const std::string words = variable(kUdpVariable); !words.empty()) {
    std::istringstream(words) >> options.buffer_size >> options.offload >> options.name;
  }
  return options;
}

const Settings& settings() {
  // Never destroyed: exit handlers use the device too.
  static const auto* const all = new Settings{
      .place = {variable(kRuntimeDirVariable), variable(kPrivateVariable), read_udp_options().name},
      .direct_library = variable(kDirectLibraryVariable),
      .direct_port = variable(kDirectPortVariable),
      .verbose = !variable(kVerboseVariable).empty(),
      .recovery_flags = read_recovery_flags(),
      .window_memory = std::strtoull(variable(kWindowMemoryVariable).c_str(), nullptr, 10),
      .tests = read_test_settings()};
  return *all;
}

// uroce-run starts the name with its own process id, which is then the program's.
bool Settings::is_first_of_private_job() const noexcept {
  const std::string& name = place.private_name;
  pid_t first = 0;
  std::from_chars(name.data(), name.data() + name.size(), first);
  return first == getpid();
}

// The same options in the same network namespace mean the same direct port.
std::filesystem::path device_folder() {
  if (!settings().is_direct()) return shared::device_folder(settings().place);
  struct stat network{};
  if (stat("/proc/self/ns/net", &network) != 0) refuse_with_errno("/proc/self/ns/net");
  const size_t port = std::hash<std::string>{}(settings().direct_port);
  auto folder = shared::runtime_folder(settings().place.runtime_dir) /
                text("direct-", network.st_ino, "-", port);
  std::filesystem::create_directory(folder);
  return folder;
}

}  // namespace uroce::dropin
