#include "app/testpmd/prompt/user.h"

#include <atomic>
#include <csignal>
#include <cstdio>

namespace uroce::testpmd::prompt {
namespace {

std::atomic<bool> interrupt_came = false;
std::atomic<bool> end_came = false;

}  // namespace

void catch_signals() {
  std::signal(SIGINT, [](int) { interrupt_came = true; });
  for (const int number : {SIGTERM, SIGHUP}) std::signal(number, [](int) { end_came = true; });
}

bool take_signal() { return interrupt_came.exchange(false) || end_came; }
bool told_to_end() { return end_came; }

void print(std::string_view lines) {
  std::fwrite(lines.data(), 1, lines.size(), stdout);
  std::fflush(stdout);
}

}  // namespace uroce::testpmd::prompt
