// All that the command line decides.
#pragma once

#include "app/common/eal_arguments.h"
#include "app/testpmd/base/clock.h"
#include "app/testpmd/traffic/qp_set.h"

namespace uroce::testpmd {

inline constexpr std::string_view kProgram = "uroce-testpmd";

enum class Mode : uint8_t { kInProcess, kConnectionManager, kManual };

/// There is a run for each operation, QP count and size, and otherwise they are alike.
struct RunOptions {
  Plan plan;
  std::vector<Operation> operations;
  std::vector<uint32_t> sizes;
  std::vector<uint32_t> qp_counts{1};
  /// Of each run.
  std::optional<Interval> duration;
  std::optional<Interval> stats_period;
  bool keep_serving = false;
};

/// The two ends, as the labels of a script call them.
inline constexpr auto kSides = numbered(0, "tester", "peer");

struct PromptOptions {
  bool interactive = false;
  std::vector<std::string> scripts;
  std::string verbs_device;
  std::string junit;
  /// One of kSides.
  std::optional<size_t> role;

  [[nodiscard]] bool wanted() const {
    return interactive || !scripts.empty() || !verbs_device.empty();
  }
};

struct Settings {
  app::EalArguments eal;
  app::PortOptions port;
  uroce_device_attr device{};

  Mode mode = Mode::kInProcess;
  Role role = Role::kInitiator;
  std::optional<IpAddress> peer;
  uint16_t cm_port = 18515;
  FixedIds local;
  FixedIds remote;

  /// One for each run. A path MTU of 0 stands for the largest that fits.
  std::vector<Plan> plans;
  /// How long to wait for a silent peer or a dead link.
  Interval timeout = std::chrono::seconds(5);
  /// Without one, a target waits as long as it takes for its initiator to turn up.
  bool timeout_given = false;
  bool json = false;

  PromptOptions prompt;
  /// What the plans are made from.
  RunOptions run;
};

/// Makes the plans from the run options, the mode and the role. Throws Error if one cannot run.
void make_plans(Settings& settings);

/// Returns nothing if it has answered --help or --version. Throws Error.
std::optional<Settings> read_settings(std::span<const std::string> arguments);

}  // namespace uroce::testpmd
