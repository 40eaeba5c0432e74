#include "app/testpmd/prompt/prompt.h"

#include <unistd.h>

#include "app/testpmd/base/console.h"
#include "app/testpmd/prompt/language/lines.h"
#include "app/testpmd/prompt/terminal.h"
#include "pmd/kernel/descriptor.h"

namespace uroce::testpmd::prompt {
namespace {

/// Returns false if the line expected something in vain.
bool run_and_go_on(Session& session, const std::string& line, const std::string& place) {
  try {
    session.run_line(line);
    return true;
  } catch (const Error& error) {
    note(text(place, error.what()));
    // Ctrl-C is meant for the whole of a pipe.
    if (error.code() == EINTR && !place.empty()) session.quitting = true;
    return error.code() != Unmet::kCode && error.code() != EINTR;
  }
}

void read_typed_lines(Session& session) {
  Terminal terminal(session);
  print("Type 'help' for the commands. Tab completes a word.\n");
  while (!session.quitting && !told_to_end()) {
    const std::optional<std::string> line = terminal.read_line();
    if (!line) return;
    run_and_go_on(session, *line, "");
  }
}

void read_piped_lines(Session& session) {
  for (Lines lines; !session.quitting;) {
    if (const std::optional<std::string> line = lines.next()) {
      if (!run_and_go_on(session, *line, text("line ", lines.number(), ": ")))
        session.all_met = false;
      continue;
    }
    if (lines.finished() || !session.wait_for_input(STDIN_FILENO)) break;
    std::array<char, 4096> block{};
    const ssize_t size = read(STDIN_FILENO, block.data(), block.size());
    if (size < 0) refuse_with_errno("cannot read standard input");
    lines.feed({block.data(), static_cast<size_t>(size)});
    if (size == 0) lines.finish();
  }
}

}  // namespace

bool run(const Settings& settings, std::span<const Device> devices) {
  catch_signals();
  Session session(settings, devices);
  try {
    for (const std::string& script : settings.prompt.scripts) session.run_script(script);
    if (!session.quitting && (settings.prompt.interactive || settings.prompt.scripts.empty())) {
      if (isatty(STDIN_FILENO) != 0) {
        read_typed_lines(session);
      } else {
        read_piped_lines(session);
      }
    }
  } catch (const Error&) {
    session.finish();
    throw;
  }
  session.finish();
  if (std::ferror(stdout) != 0) refuse(EIO, "cannot write all of the output");
  return session.all_met;
}

}  // namespace uroce::testpmd::prompt
