// The DPDK part of uroce-run, which the drop-in library loads into the program in direct mode.
#include <algorithm>
#include <cstdio>
#include <thread>
#include <utility>

#include "app/common/eal.h"
#include "app/run/options.h"
#include "lib/dropin/direct.h"
#include "lib/ethdev/open_port.h"
#include "roce/wire/error.h"

namespace uroce::app {
namespace {

void warn(std::string_view line) { std::fprintf(stderr, "uroce: %s\n", printable(line).c_str()); }

/// The EAL cannot start twice, so it stays for as long as the program does.
void start_eal(std::vector<std::string> words) {
  static const Eal* eal = nullptr;
  if (eal != nullptr) return;
  if (std::ranges::count(words, "--telemetry") + std::ranges::count(words, "--no-telemetry") == 0) {
    words.emplace_back("--no-telemetry");
  }
  eal = new Eal("uroce-run", EalArguments(std::move(words)), 1, "check what --eal gives it");
}

/// Programs give up on a port that is down, as one is just after it starts.
void wait_for_link(pmd::Port& port, std::chrono::seconds patience) {
  using namespace std::chrono_literals;
  const Time start = port.now();
  for (bool is_told = false; port.now() - start < patience; std::this_thread::sleep_for(1ms)) {
    port.link().receive(port.now());
    if (port.network().status().link_up) return;
    if (port.now() - start >= 1s && !std::exchange(is_told, true)) {
      warn(text("waiting up to ", patience.count(), " s for the link (--link-wait)"));
    }
  }
}

std::unique_ptr<pmd::EthdevPort> open_described_port(const char* line) {
  const RunOptions options = parse_run_options(split_words(line)).value();
  start_eal(options.eal);
  try {
    if (options.port.interface.empty()) Eal::require_port(options.port.port_id);
    auto port = lib::open_port(port_attr(options.port), warn);
    wait_for_link(*port, std::chrono::seconds(options.link_wait_seconds));
    return port;
  } catch (const Error& error) {
    refuse(error.code(), error.what(), Eal::complaints());
  }
}

}  // namespace
}  // namespace uroce::app

uroce::pmd::EthdevPort* uroce_open_direct_port(const char* options) {
  return uroce::app::open_described_port(options).release();
}
