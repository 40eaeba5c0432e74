// Variables, waiting, help and the like.
#include "app/testpmd/base/console.h"
#include "app/testpmd/prompt/commands/commands.h"

namespace uroce::testpmd::prompt {
namespace {

void show_help(Session& /*session*/, const Call& call) {
  print(help_on(all_commands(), split_words(call.text("topic"))));
}

void let(Session& session, const Call& call) {
  std::string contents = call.text("value");
  if (contents.starts_with("= ")) {
    std::erase(contents, ' ');
    contents = std::to_string(parse_sum(contents.substr(1), UINT64_MAX));
  }
  session.variables[call.text("name")] = contents;
}

void expect_value(Session& /*session*/, const Call& call) {
  const auto relation = static_cast<Relation>(call.number("relation"));
  if (holds(call.number("left"), relation, call.number("right"))) return;
  fail_expectation(call, text("they are ", call.number("left"), " and ", call.number("right")));
}

void wait_for(Session& session, const Call& call) {
  session.wait_until([] { return false; }, call.time("time"));
}

void set_timeout(Session& session, const Call& call) {
  if (call.time("time") == Interval::zero()) refuse(EINVAL, "time: '0' is too short a timeout");
  session.settings.timeout = call.time("time");
}

void set_peer(Session& session, const Call& call) {
  session.here().peer = session.destination(call);
}

void echo(Session& /*session*/, const Call& call) {
  std::string line = call.text("text");
  std::ranges::replace_if(line, [](unsigned char byte) { return byte < ' '; }, ' ');
  print(line + "\n");
}

void load_script(Session& session, const Call& call) {
  try {
    session.run_script(call.text("file"));
  } catch (const Error& error) {
    if (!call.has("keep-going") || error.code() != Unmet::kCode) throw;
    note(error.what());
    session.all_met = false;
  }
}
void reset(Session& session, const Call& /*call*/) { session.here().reset(); }
void quit(Session& session, const Call& /*call*/) { session.quitting = true; }

}  // namespace

Commands script_commands() {
  const Parameter time = value("time", Kind::kTime);
  return {
      {"set peer", {value("to", Kind::kAddress)}, {}, "Where connect, sync and start go", set_peer},
      {"set timeout", {time}, {}, "How long expect, connect and sync wait (5)", set_timeout},
      {"let",
       {value("name", Kind::kName), value("value", Kind::kRest)},
       {},
       "Set $NAME to the text, or after = to a sum",
       let},
      {"expect value",
       {number("left", {}, UINT64_MAX), choice("relation", relations()),
        number("right", {}, UINT64_MAX)},
       {},
       "Compare two numbers",
       expect_value},
      {"wait", {time}, {}, "Let time pass, such as 2, 200ms or 50us", wait_for},
      {"echo", {omissible(value("text", Kind::kRest))}, {}, "Print a line", echo},
      {"load",
       {{"file", Kind::kText, "FILE"}},
       {flag("keep-going", "An unmet expectation ends only that script, and sets the status")},
       "Run a script",
       load_script},
      {"reset", {}, {}, "Destroy all objects; end faults and capture; clear counters", reset},
      {"help",
       {omissible({"topic", Kind::kRest, "COMMAND"})},
       {},
       "These lines, or all about one command",
       show_help},
      {"quit", {}, {}, "Leave", quit},
  };
}

}  // namespace uroce::testpmd::prompt
