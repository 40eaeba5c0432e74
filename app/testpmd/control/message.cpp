// A message is a JSON array of its fields.
#include "app/testpmd/control/message.h"

#include <nlohmann/json.hpp>

namespace uroce::testpmd {
namespace {

void for_each_field(Message& message, const auto& visit) {
  const auto all = [&visit](auto&... fields) { (visit(fields), ...); };
  auto& [kind, plan, ids, tally, reason] = message;
  all(kind, ids.qps, ids.psn, ids.rkey, ids.address, tally.messages, tally.checked_bytes,
      tally.nanoseconds, reason, plan.operation, plan.transport, plan.ping_pong, plan.request_reply,
      plan.bidirectional, plan.check, plan.size, plan.depth, plan.batch, plan.qps, plan.idle_qps,
      plan.region, plan.inline_limit, plan.path_mtu, plan.qp_timeout, plan.retry,
      plan.traffic_class, plan.priority, plan.count, plan.rate.per_second, plan.rate.counts_bits,
      plan.seed, plan.faults.loss, plan.faults.duplication, plan.faults.reordering,
      plan.faults.corruption);
}

}  // namespace

std::string encode(Message message) {
  nlohmann::ordered_json array;
  for_each_field(message, [&array](const auto& field) { array.push_back(field); });
  return array.dump(-1, ' ', false, nlohmann::ordered_json::error_handler_t::replace);
}

Message decode(std::string_view bytes) {
  Message message;
  try {
    const auto array = nlohmann::ordered_json::parse(bytes);
    size_t index = 0;
    for_each_field(message, [&](auto& field) { array.at(index++).get_to(field); });
  } catch (const nlohmann::ordered_json::exception&) {
    bytes = {};
  }
  // A number that was too large for its field does not encode to the same bytes.
  if (encode(message) != bytes) refuse(EPROTO, "the peer sent a malformed control message");
  return message;
}

}  // namespace uroce::testpmd
