#include "app/testpmd/prompt/session.h"

#include <thread>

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

void read_more(FILE* file, Lines& lines) {
  std::array<char, 4096> block{};
  const size_t size = std::fread(block.data(), 1, block.size(), file);
  if (std::ferror(file) != 0) refuse_with_errno("cannot read it");
  lines.feed({block.data(), size});
  if (size < block.size()) lines.finish();
}

}  // namespace

Session::Session(Settings given, std::span<const Device> devices) : settings(std::move(given)) {
  const auto side = static_cast<Side>(settings.prompt.role.value_or(devices.empty() ? 1 : 0));
  if (devices.empty()) {
    nodes_.emplace_back(side, settings.prompt.verbs_device).peer = settings.peer;
  } else if (devices.size() == 1) {
    nodes_.emplace_back(side, devices[0]).peer = settings.peer;
  } else {
    nodes_.emplace_back(Side::kTester, devices[0]).peer = devices[1].addresses().back();
    nodes_.emplace_back(Side::kPeer, devices[1]).peer = devices[0].addresses().back();
  }
  for (Node& node : nodes_) {
    node.recovery = settings.device.flags &
                    (UROCE_DEVICE_TEXTBOOK_RECOVERY | UROCE_DEVICE_NO_CONGESTION_CONTROL);
  }
  here_ = &nodes_.front();
}

Node* Session::node_at(uint64_t side) {
  const auto found = std::ranges::find(nodes_, static_cast<Side>(side), &Node::side);
  return found == nodes_.end() ? nullptr : &*found;
}

// Returns the ends in this process that the line is for.
std::vector<Node*> Session::take_label(Words& words) {
  static constexpr std::array<Choice, 3> kLabels{{{"tester", 1}, {"peer", 2}, {"both", 3}}};
  const size_t colon = words.empty() ? std::string::npos : words.front().find(':');
  if (colon == std::string::npos) return {&nodes_.front()};
  const uint64_t chosen =
      parse_argument(choice("label", kLabels), words.front().substr(0, colon)).numbers.front();
  if (words.front().erase(0, colon + 1).empty()) words.erase(words.begin());
  std::vector<Node*> ends;
  for (Node& node : nodes_) {
    if ((chosen >> static_cast<int>(node.side()) & 1) != 0) ends.push_back(&node);
  }
  return ends;
}

void Session::run_line(std::string_view line) {
  constexpr int kMostSettlingSteps = 64;
  Words words = split_words(line);
  const std::vector<Node*> ends = take_label(words);
  if (words.empty()) return;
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

void Session::run_script(const std::string& path) {
  constexpr size_t kDeepest = 16;
  if (scripts_.size() == kDeepest) refuse(ELOOP, "scripts load each other without end");
  const std::filesystem::path full =
      scripts_.empty() ? std::filesystem::path(path) : scripts_.back().parent_path() / path;
  const std::string shown = app::printable(full.string());
  const Handle<FILE, std::fclose> file(std::fopen(full.c_str(), "re"));
  if (!file) refuse_with_errno("cannot open ", shown);
  scripts_.push_back(full);
  const std::unique_ptr<Session, void (*)(Session*)> leave(
      this, [](Session* session) { session->scripts_.pop_back(); });

  Lines lines;
  try {
    while (!quitting) {
      if (const std::optional<std::string> line = lines.next()) {
        if (take_signal()) refuse(EINTR, "interrupted");
        run_line(*line);
      } else if (lines.finished()) {
        break;
      } else {
        read_more(file.get(), lines);
      }
    }
  } catch (const Located&) {
    throw;
  } catch (const Error& error) {
    throw Located(error.code(), text(shown, ":", lines.number(), ": ", error.what()));
  }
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
    if (!latest.contains(owner)) refuse(ENOENT, "no ", owner, " has been taken yet");
    return latest[owner].at(rest).text;
  }
  const Node* node = here_;
  if (const Choices all = sides(); std::ranges::count(all, owner, &Choice::name) != 0) {
    node = node_at(std::ranges::find(all, owner, &Choice::name)->value);
    if (node == nullptr) refuse(ENOENT, "the ", owner, " is not in this process");
    dot = std::min(rest.find('.'), rest.size());
    owner = rest.substr(0, dot);
    rest.erase(0, dot + 1);
  }
  return node->find(owner, {})->record().at(rest).text;
}

Words Session::complete(Words words) {
  const bool at_start = words.empty();
  const std::vector<Node*> ends = take_label(words);
  const Node& node = ends.empty() ? nodes_.front() : *ends.front();
  Words next = continuations(all_commands(), words, [&node](std::string_view placeholder) {
    Words names;
    if (placeholder == "PORT") names = {"all"};
    if (placeholder == "COUNTER") {
      for (const Field& counter : node.counters().fields) names.push_back(counter.name);
    }
    for (const auto& object : node.objects()) {
      if (lower_case(placeholder).find(object->kind()) == std::string::npos) continue;
      names.push_back(object->name);
    }
    return names;
  });
  if (at_start) next.insert(next.end(), {"tester:", "peer:", "both:"});
  return next;
}

Address Session::destination(const Call& call) {
  if (call.has("to")) return Address::parse(call.text("to"));
  if (!here_->peer) refuse(EDESTADDRREQ, "the peer is not known: give 'set peer ADDR' first");
  return *here_->peer;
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
  if (quiet < 200us && !(generator && !generator->done())) return;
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
  generator.reset();
  for (Node& node : nodes_) node.reset();
  last_moved_ = Clock::now();
  const Instant limit = last_moved_ + 200ms;
  for (Instant now = last_moved_; now < std::min(last_moved_ + 20ms, limit); now = Clock::now()) {
    step();
    rest(now);
  }
}

}  // namespace uroce::testpmd::prompt
