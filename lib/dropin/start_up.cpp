// What the library does as it loads, in every process under uroce-run.
#include <uroce/device.h>

#include <cstdio>

#include "lib/dropin/exit_report.h"
#include "lib/dropin/settings.h"

namespace uroce::dropin {
namespace {

/// Programs probe a device with calls that they expect to fail, and a real one refuses in silence.
void take_log_line(void* /*argument*/, const char* line) {
  if (settings().verbose) std::fprintf(stderr, "uroce: %s\n", line);
  exit_report::note_refusal(line);
}

[[gnu::constructor]] void start_up() {
  // Read now, as a program may clear its environment.
  settings();
  uroce_set_log(take_log_line, nullptr);
}

}  // namespace
}  // namespace uroce::dropin
