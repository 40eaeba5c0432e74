// The DPDK part of uroce-run, which the drop-in library loads into the program in direct mode.
#include <rte_lcore.h>

#include <algorithm>
#include <cstdio>
#include <utility>

#include "app/common/eal.h"
#include "app/run/open_chosen.h"
#include "app/run/options.h"
#include "lib/dropin/direct.h"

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
  // The thread may be the program's, which must not stay an lcore.
  rte_thread_unregister();
}

std::unique_ptr<pmd::EthdevPort> open_described_port(const char* line) {
  const RunOptions options = parse_run_options(split_words(line)).value();
  start_eal(options.port.eal);
  return open_chosen(options.port, warn);
}

}  // namespace
}  // namespace uroce::app

uroce::pmd::EthdevPort* uroce_open_direct_port(const char* options,
                                               uroce::pmd::CatchFaults catch_faults) {
  uroce::pmd::share_fault_handler(catch_faults);
  return uroce::app::open_described_port(options).release();
}
