#include "app/testpmd/prompt/commands/commands.h"

namespace uroce::testpmd::prompt {

const Commands& all_commands() {
  static const Commands all = [] {
    Commands table;
    for (const auto group :
         {port_commands, object_commands, qp_commands, connection_commands, post_commands,
          memory_commands, traffic_commands, fault_commands, frame_commands, script_commands}) {
      std::ranges::move(group(), std::back_inserter(table));
    }
    return table;
  }();
  return all;
}

Parameter qp_operand() { return named("qp", "QP"); }

Parameter within_option() {
  return value("within", Kind::kTime, "How long to wait (as 'set timeout')");
}

Parameter to_option() { return value("to", Kind::kAddress, "The destination (the peer)"); }

Parameter for_option() { return value("for", Kind::kTime, "How long to watch (100ms)"); }

Interval quiet_time(const Call& call) { return call.time("for", std::chrono::milliseconds(100)); }

std::shared_ptr<QueuePair> qp_of(Session& session, const Call& call) {
  return session.here().get<QueuePair>(call.text("qp"));
}

void expect_record(Session& session, const Call& call, const std::function<Record()>& record) {
  std::string mismatch;
  Record last;
  const auto met = [&] { return (mismatch = call.mismatch(last = record())).empty(); };
  if (!session.wait_until(met, session.timeout(call))) fail_expectation(call, mismatch);
  session.show(last, {});
}

void fail_expectation(const Call& call, std::string_view found) {
  throw Unmet(text(call.command->name, call.tail.empty() ? "" : " ", app::printable(call.tail),
                   ": ", found));
}

}  // namespace uroce::testpmd::prompt
