#include "lib/base/log.h"

#include <uroce/device.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstring>
#include <mutex>

namespace uroce::lib {
namespace {

class Log {
 public:
  void redirect(void (*writer)(void*, const char*), void* argument) {
    const std::lock_guard guard(mutex_);
    writer_ = writer;
    argument_ = argument;
    lines_ = 0;
  }

  void set_sink(LogSink sink) { sink_ = sink; }

  /// The program's own function hears of each of its calls that failed. All else is limited, as a
  /// peer or another process may be the cause.
  void write(Topic topic, Level level, std::string_view text, bool is_about_call) {
    if (!is_about_call && !sink_.wants(topic, level)) return;
    const std::lock_guard guard(mutex_);
    const bool is_for_program = writer_ != nullptr && is_about_call;
    if (!sink_.wants(topic, is_for_program ? Level::error : level)) return;
    LogLine line;
    assign(line, text);
    // Users' text must not be able to forge a line or drive a terminal.
    std::ranges::replace_if(
        line.begin(), line.begin() + std::strlen(line.data()),
        [](unsigned char c) { return c < ' ' || c == 0x7F; }, '?');
    const auto emit = [&](const char* words) {
      writer_ != nullptr ? writer_(argument_, words) : sink_.write(topic, level, words);
    };
    if (is_for_program) return emit(line.data());
    if (const auto now = std::chrono::steady_clock::now(); now >= second_ends_) {
      second_ends_ = now + std::chrono::seconds(1);
      lines_ = 0;
    }
    if (++lines_ <= kLinesPerSecond) emit(line.data());
    if (lines_ == kLinesPerSecond) emit("too many log lines: dropping the rest for up to a second");
  }

 private:
  static constexpr uint64_t kLinesPerSecond = 20;

  LogSink sink_{
      [](Topic, Level level) { return level == Level::error; },
      [](Topic, Level, const char* line) { std::fprintf(stderr, "uroce: %s\n", line); },
  };
  std::mutex mutex_;
  void (*writer_)(void*, const char*) = nullptr;
  void* argument_ = nullptr;
  std::chrono::steady_clock::time_point second_ends_;
  uint64_t lines_ = 0;
};

constinit Log the_log;

}  // namespace

void set_log_sink(LogSink sink) noexcept { the_log.set_sink(sink); }

void log_about(Topic topic, Level level, std::string_view line) noexcept {
  the_log.write(topic, level, line, false);
}

void log(std::string_view line) noexcept { log_about(Topic::verbs, Level::error, line); }

void log_failed_call(std::string_view line, Level level) noexcept {
  the_log.write(Topic::verbs, level, line, true);
}

}  // namespace uroce::lib

void uroce_set_log(void (*write)(void* argument, const char* line), void* argument) {
  uroce::lib::the_log.redirect(write, argument);
}
