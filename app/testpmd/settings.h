// All that the command line decides.
#pragma once

#include <optional>
#include <span>

#include "app/common/eal_arguments.h"
#include "app/testpmd/clock.h"
#include "app/testpmd/lanes.h"

namespace uroce::testpmd {

inline constexpr std::string_view kProgram = "uroce-testpmd";

enum class Mode : uint8_t { kInProcess, kConnectionManager, kHandSet };

struct Settings {
  app::EalArguments eal;
  app::PortOptions port;
  uroce_device_attr device{};

  Mode mode = Mode::kInProcess;
  Role role = Role::kInitiator;
  std::optional<Address> peer;
  uint16_t cm_port = 18515;
  FixedIds local;
  FixedIds remote;

  /// One for each run. A path MTU of 0 stands for the largest that fits.
  std::vector<Plan> plans;
  /// Of each run.
  std::optional<Interval> duration;
  /// How long to bear a silent peer or a dead link.
  Interval timeout = std::chrono::seconds(5);
  /// Without one, a target waits as long as it takes for its initiator to turn up.
  bool timeout_given = false;
  bool json = false;
};

/// Returns nothing if it has answered --help or --version. Throws Error.
std::optional<Settings> read_settings(std::span<const std::string> arguments);

}  // namespace uroce::testpmd
