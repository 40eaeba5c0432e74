// The verdicts of a session's checks, as a summary and as JUnit XML.
#pragma once

#include <fstream>

#include "app/testpmd/base/clock.h"
#include "app/testpmd/base/record.h"

namespace uroce::testpmd::prompt {

/// A check is a script that is loaded with `keep-going`, a script on the command line, or standard
/// input. One that contains other checks counts only if a line of its own fails.
class Checks {
 public:
  /// The path may be empty. Throws Error if the file cannot be created.
  explicit Checks(const std::string& junit_path);

  void begin(const std::string& script);
  /// Fails the check that was begun last. `unmet` tells an unmet expectation from a mistake.
  void fail(bool unmet, const std::string& message, const std::string& details);
  void end();

  [[nodiscard]] bool all_passed() const;
  /// The names of those that failed, and the totals. Empty for a session of plain scripts.
  [[nodiscard]] std::string summary() const;
  /// Throws Error.
  void write_junit();

 private:
  struct Check {
    std::string script;
    std::string name;
    Instant began = Clock::now();
    Interval elapsed{};
    bool contains_others = false;
    /// "failure" or "error", as JUnit has them; or empty if it passed.
    std::string_view verdict;
    std::string message;
    std::string details;
  };

  std::ofstream junit_;
  std::vector<Check> open_;
  std::vector<Check> ended_;
  bool any_nested_ = false;
};

}  // namespace uroce::testpmd::prompt
