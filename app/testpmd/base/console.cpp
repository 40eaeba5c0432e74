#include "app/testpmd/base/console.h"

#include <atomic>
#include <csignal>
#include <cstdio>

namespace uroce::testpmd {
namespace {

std::atomic<bool> signalled = false;

}  // namespace

void note(std::string_view line) {
  std::fprintf(stderr, "%.*s\n", static_cast<int>(line.size()), line.data());
}

void catch_interrupts() {
  for (const int number : {SIGINT, SIGTERM}) std::signal(number, [](int) { signalled = true; });
  // memif and vhost write to sockets whose other end may be gone.
  std::signal(SIGPIPE, SIG_IGN);
}

bool interrupted() { return signalled; }

}  // namespace uroce::testpmd
