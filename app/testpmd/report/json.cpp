#include <nlohmann/json.hpp>

#include "app/testpmd/report/outcome.h"

namespace uroce::testpmd {
namespace {

using Json = nlohmann::ordered_json;

Json latency_json(const Histogram& latency) {
  if (latency.samples() == 0) return nullptr;
  Json json{{"samples", latency.samples()}};
  for (const auto& [name, fraction] : kQuantiles) json[name] = latency.quantile(fraction).count();
  return json;
}

Json run_json(const RunResult& run) {
  const Plan& plan = run.plan;
  Json json;
  json["operation"] = plan.name();
  json["transport"] = plan.reliable ? "rc" : "uc";
  json["size"] = plan.size;
  json["qps"] = plan.qps;
  json["depth"] = plan.depth;
  json["batch"] = plan.batch;
  json["path_mtu"] = plan.path_mtu;
  json["messages"] = run.messages;
  json["bytes"] = run.messages * plan.size;
  json["checked_bytes"] = run.checked_bytes;
  json["lost"] = run.lost ? Json(*run.lost) : Json();
  json["seconds"] = seconds(run.elapsed);
  json["messages_per_second"] = run.rate().messages_per_second;
  json["gigabits_per_second"] = run.rate().gigabits_per_second;
  json["latency_ns"] = latency_json(run.latency);
  return json;
}

}  // namespace

std::string as_json(const Outcome& outcome) {
  Json json;
  json["runs"] = Json::array();
  for (const RunResult& run : outcome.runs) json["runs"].push_back(run_json(run));
  json["counters"] = Json::object();
  for (const EndCounters& end : outcome.ends) {
    Json& counters = json["counters"][name_of(end.role)] = Json::object();
    for (const uroce_counter& counter : end.counters) counters[counter.name] = counter.value;
  }
  json["interrupted"] = outcome.interrupted;
  json["error"] = outcome.error.empty() ? Json() : Json(outcome.error);
  return json.dump(2, ' ', /*ensure_ascii=*/false, Json::error_handler_t::replace) + '\n';
}

}  // namespace uroce::testpmd
