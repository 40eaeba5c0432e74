// How a session runs lines, scripts and checks, and reports what they did.
#include <boost/scope_exit.hpp>

#include "app/testpmd/base/console.h"
#include "app/testpmd/prompt/commands/commands.h"
#include "app/testpmd/prompt/language/lines.h"
#include "pmd/kernel/descriptor.h"

namespace uroce::testpmd::prompt {
namespace {

/// An error that already says where it was, in the innermost script.
class Located : public Error {
 public:
  using Error::Error;
};

}  // namespace

void Session::execute(Words words) {
  constexpr int kMostSettlingSteps = 64;
  const std::vector<Node*> ends = take_label(words);
  if (words.empty()) return;
  // A line for the other process is skipped, but a mistake in it is still a mistake.
  if (ends.empty() && join(words).find('$') == std::string::npos) parse(all_commands(), words);
  for (Node* end : ends) {
    here_ = end;
    Words expanded;
    for (const std::string& word : words) {
      expanded.push_back(expand(word, [this](const std::string& name) { return look_up(name); }));
    }
    const Call call = parse(all_commands(), expanded);
    call.command->run(*this, call);
  }
  for (int steps = 0; steps < kMostSettlingSteps && step();) ++steps;
}

void Session::locate_errors(const std::string& place, const std::string& line,
                            const std::function<void()>& work) {
  constexpr size_t kFramesReported = 20;
  try {
    work();
  } catch (const Located&) {
    throw;
  } catch (const Error& error) {
    if (place.empty()) throw;
    std::string details = text(place, app::printable(line), "\n", error.what(), "\n");
    for (Node& node : nodes_) {
      const std::string frames =
          node.device.is_uroce() ? node.frame_hook().last_frames(kFramesReported) : "";
      const std::string side = name_of(kSides, static_cast<uint64_t>(node.side()));
      if (!frames.empty()) details += text("The last frames at the ", side, ":", frames, "\n");
    }
    checks.fail(error.code() == Unmet::kCode, place + error.what(), details);
    throw Located(error.code(), place + error.what());
  }
}

void Session::run_line(const std::string& line, const std::string& place, size_t number) {
  bool is_command = true;
  const auto run = [&] {
    const Words words = split_words(line);
    is_command = !words.empty();
    commands_read_ += is_command ? 1 : 0;
    execute(words);
  };
  if (reply_ || !settings.json) return locate_errors(place, line, run);
  reply_ = Reply{number, line};
  BOOST_SCOPE_EXIT_ALL(&) {
    if (is_command) testpmd::print(as_json(*reply_));
    reply_.reset();
  };
  try {
    locate_errors(place, line, run);
  } catch (const Error& error) {
    report(error);
    throw;
  }
}

void Session::report(const Error& error) {
  if (!settings.json) note(error.what());
  if (!reply_) return;
  reply_->status = error.code() == Unmet::kCode ? "unmet" : "error";
  reply_->error += text(reply_->error.empty() ? "" : "\n", error.what());
}

void Session::run_lines(int fd, const std::string& prefix, bool stops_at_error) {
  // Input with no command would pass with nothing tested. Only a pipe that follows a script may.
  const size_t commands_before = stops_at_error ? commands_read_ : 0;
  for (Lines lines; !quitting;) {
    const std::string place = text(prefix, lines.number() + 1, ": ");
    std::optional<std::string> line;
    locate_errors(place, {}, [&] {
      while (!(line = lines.next()) && !lines.finished() && wait_for_input(fd)) lines.read_from(fd);
      // A signal may end a pipe that is idle, but leaves a script unfinished.
      if (line ? take_signal() : stops_at_error && !lines.finished()) refuse(EINTR, "interrupted");
      if (!line && lines.finished() && commands_read_ == commands_before)
        refuse(ENODATA, "the input has no command");
    });
    if (!line) return;
    try {
      run_line(*line, place, lines.number());
    } catch (const Error& error) {
      if (stops_at_error || error.code() == EINTR) throw;
      report(error);
    }
  }
}

void Session::run_script(const std::string& path) {
  constexpr size_t kDeepest = 16;
  const std::filesystem::path full =
      scripts_.empty() ? std::filesystem::path(path) : scripts_.back().parent_path() / path;
  const std::string shown = app::printable(full.string());
  if (scripts_.size() == kDeepest)
    refuse(ELOOP, "scripts are nested too deeply: do they load each other?");
  const Descriptor file(open(full.c_str(), O_RDONLY | O_CLOEXEC));
  if (!file.is_open()) refuse_with_errno("cannot open ", shown);
  scripts_.push_back(full);
  BOOST_SCOPE_EXIT_ALL(&) { scripts_.pop_back(); };
  run_lines(file.get(), shown + ":", /*stops_at_error=*/true);
}

void Session::run_check(const std::string& script, const std::function<void()>& work) {
  checks.begin(script);
  BOOST_SCOPE_EXIT_ALL(&) { checks.end(); };
  locate_errors(app::printable(script) + ": ", {}, work);
}

void Session::print(std::string_view lines) {
  if (!reply_) return testpmd::print(lines);
  reply_->output += lines;
}

void Session::show(const Record& record, std::string_view lines) {
  print(lines);
  if (reply_) reply_->records.push_back(record);
}

void Session::show(const Outcome& outcome) {
  print(as_text(outcome));
  if (reply_) reply_->runs.insert(reply_->runs.end(), outcome.runs.begin(), outcome.runs.end());
}

void Session::remember(const std::string& kind, const Record& record) {
  latest_[kind] = record;
  show(record, {});
}

}  // namespace uroce::testpmd::prompt
