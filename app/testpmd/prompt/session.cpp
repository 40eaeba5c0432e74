#include "app/testpmd/prompt/session.h"

#include <boost/scope_exit.hpp>
#include <thread>

#include "app/testpmd/base/console.h"
#include "app/testpmd/base/polling.h"
#include "app/testpmd/prompt/commands/commands.h"
#include "app/testpmd/prompt/language/lines.h"
#include "pmd/kernel/descriptor.h"

namespace uroce::testpmd::prompt {
namespace {

using namespace std::chrono_literals;

/// An error that already says where it was, in the innermost script.
class Located : public Error {
 public:
  using Error::Error;
};

Words files_starting_with(const std::string& begun) {
  const std::string folder = begun.substr(0, begun.rfind('/') + 1);
  Words paths;
  std::error_code ignored;
  for (const auto& entry : std::filesystem::directory_iterator(folder + ".", ignored)) {
    const std::string path = folder + entry.path().filename().string();
    if (path.starts_with(begun)) paths.push_back(entry.is_directory(ignored) ? path + "/" : path);
  }
  return paths;
}

}  // namespace

Session::Session(Settings given, std::span<const Device> own_devices)
    : settings(std::move(given)), devices(own_devices), checks(settings.prompt.junit) {
  const auto side = static_cast<Side>(settings.prompt.role.value_or(devices[0].is_uroce() ? 0 : 1));
  here_ = &nodes_.emplace_back(side, devices[0]);
  here_->peer = settings.peer;
  if (devices.size() > 1) {
    nodes_.emplace_back(Side::kPeer, devices[1]).peer =
        address_of(devices[0].source_for(*settings.peer).gid);
  }
  for (Node& node : nodes_) {
    node.recovery = settings.device.flags &
                    (UROCE_DEVICE_TEXTBOOK_RECOVERY | UROCE_DEVICE_NO_CONGESTION_CONTROL);
  }
}

// Returns the ends in this process that the line is for.
std::vector<Node*> Session::take_label(Words& words) {
  static constexpr auto kLabels = numbered(1, "tester", "peer", "both");
  const size_t colon = words.empty() ? std::string::npos : words.front().find(':');
  if (colon == std::string::npos) return {&nodes_.front()};
  const uint64_t chosen = app::parse_choice(words.front().substr(0, colon), kLabels);
  if (words.front().erase(0, colon + 1).empty()) words.erase(words.begin());
  std::vector<Node*> ends;
  for (Node& node : nodes_) {
    if ((chosen >> static_cast<int>(node.side()) & 1) != 0) ends.push_back(&node);
  }
  return ends;
}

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
  for (Lines lines; !quitting;) {
    const std::string place = text(prefix, lines.number() + 1, ": ");
    std::optional<std::string> line;
    locate_errors(place, {}, [&] {
      while (!(line = lines.next()) && !lines.finished() && wait_for_input(fd)) lines.read_from(fd);
      // A signal may end a pipe that is idle, but leaves a script unfinished.
      if (line ? take_signal() : stops_at_error && !lines.finished()) refuse(EINTR, "interrupted");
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
  if (scripts_.size() == kDeepest) refuse(ELOOP, "scripts load each other without end");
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

std::string Session::look_up(const std::string& name) {
  size_t dot = name.find('.');
  if (dot == std::string::npos) {
    if (const auto found = variables.find(name); found != variables.end()) return found->second;
    Words known;
    for (const auto& [other, contents] : variables) known.push_back(other);
    refuse(ENOENT, "there is no variable ", quote(name), suggestion(name, known));
  }
  std::string owner = name.substr(0, dot);
  std::string rest = name.substr(dot + 1);
  if (owner == "completion" || owner == "frame" || owner == "event") {
    if (!latest_.contains(owner)) refuse(ENOENT, "no ", owner, " has been taken yet");
    return latest_[owner].at(rest).text;
  }
  const Node* node = here_;
  if (owner == "tester" || owner == "peer") {
    const auto found =
        std::ranges::find(nodes_, static_cast<Side>(app::parse_choice(owner, kSides)), &Node::side);
    if (found == nodes_.end()) refuse(ENOENT, "the ", owner, " is not in this process");
    node = &*found;
    dot = std::min(rest.find('.'), rest.size());
    owner = rest.substr(0, dot);
    rest.erase(0, dot + 1);
  }
  return node->find(owner, {})->record().at(rest).text;
}

Words Session::complete(Words words, const std::string& begun) {
  const bool at_start = words.empty();
  const std::vector<Node*> ends = take_label(words);
  const Node& node = ends.empty() ? nodes_.front() : *ends.front();
  Words next = continuations(all_commands(), words, [&](std::string_view placeholder) {
    if (placeholder == "FILE") return files_starting_with(begun);
    Words names;
    if (placeholder == "PORT") names = {"all"};
    if (placeholder == "COUNTER") {
      for (const Field& counter : node.counters().fields) names.push_back(counter.name);
    }
    for (const auto& object : node.objects()) {
      if (lower_case(placeholder).find(object->kind) == std::string::npos) continue;
      names.push_back(object->name);
    }
    return names;
  });
  if (at_start) next.insert(next.end(), {"tester:", "peer:", "both:"});
  return next;
}

IpAddress Session::destination(const Call& call) {
  if (call.has("to")) return parse_ip(call.text("to"));
  if (here_->peer) return *here_->peer;
  const bool is_tester = here_->side() == Side::kTester;
  refuse(EDESTADDRREQ, "this end has no peer: give --peer ADDR, or 'set peer ADDR'",
         is_tester ? ". If it is the end under test, start it with --role peer instead" : "");
}

bool Session::step() {
  bool moved = false;
  for (Node& node : nodes_) moved |= node.step();
  if (moved) last_moved_ = Clock::now();
  return moved;
}

// It spins while frames come, unless the traffic's lcores are there to take them.
void Session::rest(Instant now) const {
  const Interval quiet = now - last_moved_;
  if (quiet < 200us && (!traffic || traffic->done())) return;
  std::this_thread::sleep_for(quiet < 100ms ? 100us : 1000us);
}

bool Session::wait_until(const std::function<bool()>& holds, Interval limit) {
  const Instant deadline = Clock::now() + limit;
  for (;;) {
    // The clock is read first, so that a process that was kept off its CPU looks once more.
    const Instant now = Clock::now();
    step();
    if (holds()) return true;
    if (take_signal()) refuse(EINTR, "interrupted");
    if (now >= deadline) return false;
    rest(now);
  }
}

bool Session::wait_for_input(int fd) {
  while (!take_signal()) {
    if (is_readable(fd)) return true;
    step();
    rest(Clock::now());
  }
  return false;
}

void Session::finish() {
  traffic.reset();
  for (Node& node : nodes_) node.reset();
  last_moved_ = Clock::now();
  const Instant limit = last_moved_ + 200ms;
  for (Instant now = last_moved_; now < std::min(last_moved_ + 20ms, limit); now = Clock::now()) {
    step();
    rest(now);
  }
}

}  // namespace uroce::testpmd::prompt
