#include "lib/boundary.h"

#include <uroce/device.h>

#include <array>
#include <chrono>
#include <cstdio>
#include <mutex>
#include <system_error>

#include "lib/log.h"

namespace uroce::lib {
namespace {

using Line = std::array<char, 512>;

// Fixed in size, as one of the failures to report is a lack of memory.
thread_local Line last_error{};

void assign(Line& line, std::string_view text) {
  line[text.copy(line.data(), line.size() - 1)] = '\0';
}

class Log {
 public:
  void redirect(void (*writer)(void*, const char*), void* argument) {
    const std::lock_guard guard(mutex_);
    writer_ = writer;
    argument_ = argument;
    lines_ = 0;
  }

  void set_outlet(LogOutlet outlet) { outlet_ = outlet; }

  /// The program's own function hears of each of its calls that failed. All else is limited, as a
  /// peer or another process may be the cause.
  void write(Topic topic, Level level, std::string_view text, bool is_about_call) {
    if (!outlet_.wants(topic, level)) return;
    Line line;
    assign(line, text);
    // Users' text must not be able to forge a line or drive a terminal.
    std::ranges::replace_if(
        line.begin(), line.begin() + std::strlen(line.data()),
        [](unsigned char c) { return c < ' ' || c == 0x7F; }, '?');
    const std::lock_guard guard(mutex_);
    const auto emit = [&](const char* words) {
      writer_ != nullptr ? writer_(argument_, words) : outlet_.write(topic, level, words);
    };
    if (writer_ != nullptr && is_about_call) return emit(line.data());
    if (const auto now = std::chrono::steady_clock::now(); now >= second_ends_) {
      second_ends_ = now + std::chrono::seconds(1);
      lines_ = 0;
    }
    if (++lines_ <= kLinesPerSecond) emit(line.data());
    if (lines_ == kLinesPerSecond) emit("no more lines for a second");
  }

 private:
  static constexpr uint64_t kLinesPerSecond = 20;

  LogOutlet outlet_{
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

void set_log_outlet(LogOutlet outlet) noexcept { the_log.set_outlet(outlet); }

void log_about(Topic topic, Level level, std::string_view line) noexcept {
  the_log.write(topic, level, line, false);
}

void log(std::string_view line) noexcept { log_about(Topic::verbs, Level::error, line); }

int note_error(int code, std::string_view message) noexcept {
  assign(last_error, message);
  return errno = code;
}

int report_error(int code, std::string_view message) noexcept {
  the_log.write(Topic::verbs, Level::error, message, true);
  return note_error(code, message);
}

int report_exception() noexcept {
  try {
    throw;
  } catch (const Error& error) {
    return report_error(error.code(), error.what());
  } catch (const std::bad_alloc&) {
    return report_error(ENOMEM, "out of memory");
  } catch (const std::system_error& error) {
    return report_error(error.code().value(), error.what());
  } catch (const std::exception& error) {
    return report_error(EIO, error.what());
  }
}

}  // namespace uroce::lib

const char* uroce_last_error() { return uroce::lib::last_error.data(); }

void uroce_set_log(void (*write)(void* argument, const char* line), void* argument) {
  uroce::lib::the_log.redirect(write, argument);
}
