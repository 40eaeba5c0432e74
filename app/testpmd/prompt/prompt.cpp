#include "app/testpmd/prompt/prompt.h"

#include <unistd.h>

#include "app/testpmd/base/console.h"
#include "app/testpmd/prompt/terminal.h"

namespace uroce::testpmd::prompt {
namespace {

void run_all_input(Session& session) {
  const PromptOptions& options = session.settings.prompt;
  bool reads_input = options.interactive || options.scripts.empty();
  for (const std::string& script : options.scripts) {
    session.run_check(script, [&] { session.run_script(script); });
    reads_input &= !std::exchange(session.quitting, false);
  }
  if (reads_input) {
    session.run_check("stdin", [&] {
      if (isatty(STDIN_FILENO) != 0) return read_typed_lines(session);
      session.run_pipe(STDIN_FILENO);
    });
  }
  // Traffic that failed must fail the script, even one that has no `stop`.
  if (session.traffic_unjudged)
    session.run_check("traffic", [&] { session.run_line("stop", "at the end of the input: "); });
}

}  // namespace

bool run(const Settings& settings, std::span<const Device> devices) {
  Session session(settings, devices);
  try {
    run_all_input(session);
  } catch (const Error& error) {
    note(text(kProgram, ": ", error.what()));
  }
  if (!settings.json) print(session.checks.summary());
  session.checks.write_junit();
  session.finish();
  return session.checks.all_passed();
}

}  // namespace uroce::testpmd::prompt
