// Variables, waiting, help and the like.

#include "app/testpmd/prompt/commands/commands.h"

namespace uroce::testpmd::prompt {
namespace {

void show_help(Session& session, const Call& call) {
  session.print(help_on(all_commands(), split_words(call.text("topic"))));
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

void echo(Session& session, const Call& call) {
  std::string line = call.text("text");
  std::ranges::replace_if(line, [](unsigned char byte) { return byte < ' '; }, ' ');
  session.print(line + "\n");
}

void load_script(Session& session, const Call& call) {
  const auto load = [&] { session.run_script(call.text("file")); };
  if (!call.has("keep-going")) return load();
  try {
    session.run_check(call.text("file"), load);
  } catch (const Error& error) {
    if (error.code() != Unmet::kCode) throw;
    session.report(error);
  }
}

void reset(Session& session, const Call& /*call*/) { session.here().reset(); }
void quit(Session& session, const Call& /*call*/) { session.quitting = true; }

}  // namespace

Commands script_commands() {
  const Parameter time = value("time", Kind::kTime);
  return {
      Command("set peer", {value("to", Kind::kAddress)}, {},
              "Set the address that connect, sync and start use", set_peer),
      Command("set timeout", {time}, {}, "Set how long expect, connect and sync wait (5)",
              set_timeout),
      Command("let", {value("name", Kind::kName), value("value", Kind::kRest)}, {},
              "Set $NAME to the text, or with '= SUM' to a number", let),
      Command("expect value",
              {number("left", {}, UINT64_MAX), choice("relation", kRelations),
               number("right", {}, UINT64_MAX)},
              {}, "Compare two numbers", expect_value),
      Command("wait", {time}, {}, "Wait for a time, such as 2, 200ms or 50us", wait_for),
      Command("echo", {omissible(value("text", Kind::kRest))}, {}, "Print a line", echo),
      Command("load", {{"file", Kind::kText, "FILE"}},
              {flag("keep-going", "Run it as a check: an unmet expectation ends only that script")},
              "Run a script", load_script),
      Command("reset", {}, {}, "Destroy all objects; end faults and capture; clear counters",
              reset),
      Command("help", {omissible({"topic", Kind::kRest, "COMMAND"})}, {},
              "List the commands, or the options of one; also ?", show_help),
      Command("quit", {}, {}, "Leave; also exit", quit),
  };
}

}  // namespace uroce::testpmd::prompt
