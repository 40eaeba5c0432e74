#include "app/testpmd/base/console.h"

#include <atomic>
#include <csignal>
#include <cstdio>

namespace uroce::testpmd {
namespace {

std::atomic<bool> interrupt_came = false;
std::atomic<bool> end_came = false;

}  // namespace

void print(std::string_view lines) {
  if (!lines.empty()) std::fwrite(lines.data(), 1, lines.size(), stdout);
  std::fflush(stdout);
}

void note(std::string_view line) {
  std::fprintf(stderr, "%.*s\n", static_cast<int>(line.size()), line.data());
}

void catch_signals(bool hangup_too) {
  std::signal(SIGINT, [](int) { interrupt_came = true; });
  std::signal(SIGTERM, [](int) { end_came = true; });
  if (hangup_too) std::signal(SIGHUP, [](int) { end_came = true; });
  // memif and vhost write to sockets whose other end may be gone.
  std::signal(SIGPIPE, SIG_IGN);
}

bool interrupted() { return interrupt_came || end_came; }
bool take_signal() { return interrupt_came.exchange(false) || end_came; }
bool told_to_end() { return end_came; }

}  // namespace uroce::testpmd
