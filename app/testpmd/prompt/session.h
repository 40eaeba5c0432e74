// All that the prompt remembers between lines. It keeps the devices moving whenever it waits.
#pragma once

#include <filesystem>

#include "app/testpmd/prompt/generator.h"
#include "app/testpmd/prompt/node/node.h"
#include "app/testpmd/prompt/user.h"
#include "roce/base/error.h"

namespace uroce::testpmd::prompt {

/// An expectation that was not met, as against a mistake.
class Unmet : public Error {
 public:
  static constexpr int kCode = ECANCELED;

  explicit Unmet(const std::string& message) : Error(kCode, message) {}
};

/// Functions here throw Error.
class Session {
 public:
  /// With no devices, it opens the settings' system device.
  Session(Settings given, std::span<const Device> devices);
  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;

  void run_line(std::string_view line);
  /// Stops at the first error, which then names the file and the line. A relative path starts from
  /// the folder of the script that is running.
  void run_script(const std::string& path);
  /// Ends the traffic and the captures, and lets the last frames leave.
  void finish();

  /// What may follow these words.
  Words complete(Words words);

  /// Returns false if the time ran out first. Ctrl-C ends it with an Error.
  bool wait_until(const std::function<bool()>& holds, Interval limit);
  /// Returns false if it was a signal that ended the wait.
  bool wait_for_input(int fd);

  /// The end that the running command is for.
  Node& here() { return *here_; }
  std::list<Node>& nodes() { return nodes_; }
  /// The call's `to`, or else this end's peer.
  Address destination(const Call& call);
  /// The call's `within`, or else the timeout.
  [[nodiscard]] Interval timeout(const Call& call) const {
    return call.time("within", settings.timeout);
  }

  Settings settings;
  /// The options of the traffic that `set` has changed, by their names.
  std::map<std::string, std::string> traffic_options;
  std::map<std::string, std::string> variables;
  /// The last completion, frame and event that were taken, by those names.
  std::map<std::string, Record> latest;
  /// False once a script has expected something in vain, and gone on.
  bool all_met = true;
  bool quitting = false;

 private:
  std::vector<Node*> take_label(Words& words);
  Node* node_at(uint64_t side);
  std::string look_up(const std::string& name);
  bool step();
  void rest(Instant now) const;

  std::list<Node> nodes_;
  Node* here_ = nullptr;
  std::vector<std::filesystem::path> scripts_;
  Instant last_moved_;

 public:
  /// It stops before the nodes close.
  std::unique_ptr<Generator> generator;
};

}  // namespace uroce::testpmd::prompt
