#include <nlohmann/json.hpp>

#include "app/testpmd/report/outcome.h"

namespace uroce::testpmd {
namespace {

using Json = nlohmann::ordered_json;

std::string dump(const Json& json, bool one_line) {
  return json.dump(one_line ? -1 : 2, ' ', false, Json::error_handler_t::replace) + '\n';
}

Json text_or_null(const std::string& words) { return words.empty() ? Json() : Json(words); }

/// Keys are spelt with underscores, like all the others.
Json record_json(const Record& record) {
  Json json = Json::object();
  for (Field field : record.fields) {
    std::ranges::replace(field.name, '-', '_');
    json[field.name] = field.number;
    if (field.type == Field::Type::kText) json[field.name] = field.text;
    if (field.type == Field::Type::kReal) json[field.name] = Json::parse(field.text);
  }
  return json;
}

Json latency_json(const Histogram& latency) {
  if (latency.samples() == 0) return nullptr;
  Json json{{"samples", latency.samples()}};
  for (const auto& [name, fraction] : kQuantiles) json[name] = latency.quantile(fraction).count();
  return json;
}

Json traffic_json(const Plan& plan, uint64_t messages, Interval elapsed) {
  const Rate rate = rate_of(messages, plan.size, elapsed);
  return {{"operation", plan.name()},
          {"transport", name_of(kQpTypes, plan.transport)},
          {"bidirectional", plan.bidirectional},
          {"size", plan.size},
          {"qps", plan.qps},
          {"depth", plan.depth},
          {"batch", plan.batch},
          {"path_mtu", plan.path_mtu},
          {"messages", messages},
          {"bytes", messages * plan.size},
          {"seconds", seconds(elapsed)},
          {"messages_per_second", rate.messages_per_second},
          {"gigabits_per_second", rate.gigabits_per_second}};
}

Json runs_json(const std::vector<RunResult>& runs) {
  Json all = Json::array();
  for (const RunResult& run : runs) {
    Json& json = all.emplace_back(traffic_json(run.plan, run.messages, run.elapsed));
    json["checked_bytes"] = run.checked_bytes;
    json["lost"] = run.lost ? Json(*run.lost) : Json();
    json["rate_held"] = run.plan.rate.per_second != 0 ? Json(run.held_rate()) : Json();
    json["latency_ns"] = latency_json(run.latency);
  }
  return all;
}

}  // namespace

std::string as_json(const Outcome& outcome, bool one_line) {
  Json json{{"runs", runs_json(outcome.runs)}, {"counters", Json::object()}};
  for (auto [role, counters] : outcome.ends) {
    std::erase_if(counters.fields, [](const Field& counter) { return counter.number == 0; });
    json["counters"][name_of(role)] = record_json(counters);
  }
  json["interrupted"] = outcome.interrupted;
  json["error"] = text_or_null(outcome.error);
  return dump(json, one_line);
}

std::string as_json(const Period& period) {
  Json json{{"end", name_of(period.role)}, {"time", seconds(period.age)}};
  json.update(traffic_json(period.plan, period.messages, period.length));
  json.update(record_json(period.events));
  return dump({{"stats", json}}, true);
}

std::string as_json(const Reply& reply) {
  Json json{{"line", reply.line}, {"command", reply.command}, {"status", reply.status}};
  json["error"] = text_or_null(reply.error);
  json["records"] = Json::array();
  for (const Record& record : reply.records) json["records"].push_back(record_json(record));
  json["runs"] = runs_json(reply.runs);
  json["output"] = reply.output;
  return dump(json, true);
}

}  // namespace uroce::testpmd
