#include "app/testpmd/prompt/prompt.h"

#include <unistd.h>

#include "app/testpmd/base/console.h"
#include "app/testpmd/prompt/terminal.h"

namespace uroce::testpmd::prompt {
namespace {

void read_typed_lines(Session& session) {
  Terminal terminal(session);
  note("Type 'help' for the commands. Tab completes a word.");
  while (!session.quitting && !told_to_end()) {
    const std::optional<std::string> line = terminal.read_line();
    if (!line) break;
    try {
      session.run_line(*line, {});
    } catch (const Error& error) {
      session.report(error);
    }
  }
  session.traffic_unjudged = false;
}

void run_all_input(Session& session) {
  const PromptOptions& options = session.settings.prompt;
  for (const std::string& script : options.scripts) {
    if (!session.quitting) session.run_check(script, [&] { session.run_script(script); });
  }
  if (!session.quitting && (options.interactive || options.scripts.empty())) {
    session.run_check("stdin", [&] {
      if (isatty(STDIN_FILENO) != 0) return read_typed_lines(session);
      session.run_pipe(STDIN_FILENO);
    });
  }
  // Traffic that failed must fail the script, even one that has no `stop`.
  if (session.traffic_unjudged) {
    session.run_check("traffic", [&] { session.run_line("stop", "at the end of the input: "); });
  }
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
