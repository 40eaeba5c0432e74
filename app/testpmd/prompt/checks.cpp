#include "app/testpmd/prompt/checks.h"

#include <boost/property_tree/xml_parser.hpp>
#include <filesystem>

#include "pmd/kernel/descriptor.h"

namespace uroce::testpmd::prompt {

Checks::Checks(const std::string& junit_path) {
  if (junit_path.empty()) return;
  junit_.open(junit_path);
  if (!junit_) refuse_with_errno("cannot create ", quote(junit_path));
}

void Checks::begin(const std::string& script) {
  if (!open_.empty()) any_nested_ = open_.back().contains_others = true;
  open_.push_back(
      {app::printable(script), app::printable(std::filesystem::path(script).stem().string())});
}

void Checks::fail(bool unmet, const std::string& message, const std::string& details) {
  Check& check = open_.back();
  // The library's messages may quote bytes that XML cannot hold.
  std::istringstream lines(details);
  for (std::string line; std::getline(lines, line);) check.details += app::printable(line) + "\n";
  if (!check.verdict.empty()) return;
  check.verdict = unmet ? "failure" : "error";
  check.message = app::printable(message.substr(0, message.find('\n')));
}

void Checks::end() {
  Check& check = open_.back();
  check.elapsed = Clock::now() - check.began;
  if (!check.contains_others || !check.verdict.empty()) ended_.push_back(check);
  open_.pop_back();
}

bool Checks::all_passed() const {
  return std::ranges::all_of(ended_, &std::string_view::empty, &Check::verdict);
}

std::string Checks::summary() const {
  if (!any_nested_ && !junit_.is_open()) return {};
  Words failed;
  for (const Check& check : ended_) {
    if (!check.verdict.empty()) failed.push_back(check.name);
  }
  return text(failed.empty() ? "" : text("FAILED: ", join(failed, ", "), "\n"),
              ended_.size() - failed.size(), " passed, ", failed.size(), " failed\n");
}

void Checks::write_junit() {
  if (!junit_.is_open()) return;
  boost::property_tree::ptree report;
  auto& suite = report.add("testsuites.testsuite", "");
  suite.put("<xmlattr>.name", "uroce-testpmd");
  suite.put("<xmlattr>.tests", ended_.size());
  suite.put("<xmlattr>.failures", std::ranges::count(ended_, "failure", &Check::verdict));
  suite.put("<xmlattr>.errors", std::ranges::count(ended_, "error", &Check::verdict));
  for (const Check& check : ended_) {
    auto& test = suite.add("testcase", "");
    test.put("<xmlattr>.classname", "uroce-testpmd");
    test.put("<xmlattr>.name", check.name);
    test.put("<xmlattr>.file", check.script);
    test.put("<xmlattr>.time", std::to_string(seconds(check.elapsed)));
    if (check.verdict.empty()) continue;
    test.add(std::string(check.verdict), check.details).put("<xmlattr>.message", check.message);
  }
  write_xml(junit_, report, boost::property_tree::xml_writer_make_settings<std::string>(' ', 2));
  if (!junit_.flush()) refuse(EIO, "cannot write all of the --junit file");
}

}  // namespace uroce::testpmd::prompt
