// Log lines by topic and level, which liburoce gives to DPDK's log.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace uroce::lib {

enum class Topic : uint8_t { verbs, port };
enum class Level : uint8_t { error, info };

/// Fixed in size, as one of the failures to report is a lack of memory.
using LogLine = std::array<char, 512>;

/// Cuts `text` short if need be.
inline void assign(LogLine& line, std::string_view text) {
  line[text.copy(line.data(), line.size() - 1)] = '\0';
}

struct LogSink {
  bool (*wants)(Topic topic, Level level);
  /// Gets the lines that the program's own log function does not.
  void (*write)(Topic topic, Level level, const char* line);
};

/// Until this, errors go to standard error and the rest nowhere.
void set_log_sink(LogSink sink) noexcept;

void log_about(Topic topic, Level level, std::string_view line) noexcept;

/// Writes one line to the program's log function, or to standard error.
void log(std::string_view line) noexcept;

/// As log(), but the program's log function gets every such line, however many there are, and
/// as if it were an error.
void log_failed_call(std::string_view line, Level level = Level::error) noexcept;

}  // namespace uroce::lib
