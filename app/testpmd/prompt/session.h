// All that the prompt remembers between lines. It keeps the devices moving whenever it waits.
#pragma once

#include <filesystem>

#include "app/testpmd/control/job.h"
#include "app/testpmd/prompt/checks.h"
#include "app/testpmd/prompt/node/node.h"

namespace uroce::testpmd::prompt {

/// An expectation that was not met. Any other Error is a mistake in the script, or a failed verb.
class Unmet : public Error {
 public:
  static constexpr int kCode = ECANCELED;

  explicit Unmet(const std::string& message) : Error(kCode, message) {}
};

/// Functions here throw Error.
class Session {
 public:
  Session(Settings given, std::span<const Device> own_devices);
  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;

  /// Runs `work` as a check that is called after this script.
  void run_check(const std::string& script, const std::function<void()>& work);
  /// Stops at the first error, which then names the file and the line. A relative path starts from
  /// the folder of the script that is running.
  void run_script(const std::string& path);
  /// Runs the lines of a pipe, and goes on after errors.
  void run_pipe(int fd) { run_lines(fd, "line ", /*stops_at_error=*/false); }
  /// An error fails the check and starts with `place`, unless that is empty, as for a typed line.
  void run_line(const std::string& line, const std::string& place, size_t number = 0);
  /// Reports an error that the session goes on after.
  void report(const Error& error);
  /// Ends the traffic and the captures, and lets the last frames leave.
  void finish();

  /// What may follow these words. Only file names depend on the word that has been `begun`.
  Words complete(Words words, const std::string& begun);

  /// These print text, or with --json add it to the command's reply.
  void print(std::string_view lines);
  void show(const Record& record, std::string_view lines);
  void show(const Record& record) { show(record, record.as_line() + "\n"); }
  void show(const Outcome& outcome);
  /// Makes the record `$kind`, which is completion, frame or event.
  void remember(const std::string& kind, const Record& record);

  /// Returns false if the time ran out first. Ctrl-C ends it with an Error.
  bool wait_until(const std::function<bool()>& holds, Interval limit);
  /// Returns false if it was a signal that ended the wait.
  bool wait_for_input(int fd);

  /// The end that the running command is for.
  Node& here() { return *here_; }
  std::list<Node>& nodes() { return nodes_; }
  /// The call's `to`, or else this end's peer.
  IpAddress destination(const Call& call);
  /// The call's `within`, or else the timeout.
  [[nodiscard]] Interval timeout(const Call& call) const {
    return call.time("within", settings.timeout);
  }

  Settings settings;
  const std::span<const Device> devices;
  /// The options of the traffic that `set` has changed, by their names.
  std::map<std::string, std::string> traffic_options;
  std::map<std::string, std::string> variables;
  Checks checks;
  bool quitting = false;

 private:
  void run_lines(int fd, const std::string& prefix, bool stops_at_error);
  void execute(Words words);
  /// Runs `work`. An error that is new gets its place, and fails the check.
  void locate_errors(const std::string& place, const std::string& line,
                     const std::function<void()>& work);
  std::vector<Node*> take_label(Words& words);

  std::string look_up(const std::string& name);
  bool step();
  void rest(Instant now) const;

  std::list<Node> nodes_;
  Node* here_ = nullptr;
  std::vector<std::filesystem::path> scripts_;
  std::map<std::string, Record> latest_;
  /// Of the outermost command that is running: the lines of a script that it loads add to it.
  std::optional<Reply> reply_;
  Instant last_moved_;
  /// The lines so far that were neither empty nor a comment.
  size_t commands_read_ = 0;

 public:
  /// It stops before the nodes close.
  std::unique_ptr<Job> traffic;
  /// Whether `stop` or `expect traffic state` has yet to judge how the traffic ended.
  bool traffic_unjudged = false;
};

}  // namespace uroce::testpmd::prompt
