#include "app/testpmd/prompt/session.h"

#include <thread>

#include "app/testpmd/base/console.h"
#include "app/testpmd/base/polling.h"
#include "app/testpmd/prompt/commands/commands.h"

namespace uroce::testpmd::prompt {
namespace {

using namespace std::chrono_literals;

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
