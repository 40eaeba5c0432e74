// Log lines by topic and level, which liburoce gives to DPDK's log.
#pragma once

#include <cstdint>
#include <string_view>

namespace uroce::lib {

enum class Topic : uint8_t { verbs, port };
enum class Level : uint8_t { error, info };

struct LogOutlet {
  bool (*wants)(Topic topic, Level level);
  /// Gets the lines that the program's own log function does not.
  void (*write)(Topic topic, Level level, const char* line);
};

/// Until this, errors go to standard error and the rest nowhere.
void set_log_outlet(LogOutlet outlet) noexcept;

void log_about(Topic topic, Level level, std::string_view line) noexcept;

}  // namespace uroce::lib
