// Counters, limits and the state of a QP, for people and monitors.
#include "lib/device/diagnostics.h"

#include "roce/recovery/recovery.h"

namespace uroce::lib {
namespace {

using Counts = std::vector<pmd::NamedCount>;

/// For each opcode with a meaning: the names of its packets and bytes, sent and then received.
const std::map<uint8_t, std::array<std::string, 4>>& opcode_counter_names() {
  static const auto* const all = [] {
    auto names = std::make_unique<std::map<uint8_t, std::array<std::string, 4>>>();
    for (size_t opcode = 0; opcode < wire::kOpcodes.size(); ++opcode) {
      const std::string name = wire::opcode_name(static_cast<uint8_t>(opcode));
      if (name.empty()) continue;
      (*names)[static_cast<uint8_t>(opcode)] = {
          text("tx_", name, "_packets"), text("tx_", name, "_bytes"), text("rx_", name, "_packets"),
          text("rx_", name, "_bytes")};
    }
    return names.release();
  }();
  return *all;
}

Counts traffic_counts(const roce::Traffic& sent, const roce::Traffic& received) {
  return {{"tx_packets", sent.packets},
          {"tx_bytes", sent.bytes},
          {"rx_packets", received.packets},
          {"rx_bytes", received.bytes}};
}

roce::Traffic total_of(std::span<const roce::Traffic> by_opcode) {
  roce::Traffic total;
  for (const roce::Traffic& part : by_opcode) total.add(part);
  return total;
}

template <class Gather>
int hand_over(ibv_context* context, std::span<uroce_counter> room, Gather gather) {
  Counts counts;
  const int error = control(context, [&](Device& device) { counts = gather(device); });
  if (error != 0) return -error;
  for (size_t i = 0; i < std::min(room.size(), counts.size()); ++i) {
    room[i] = {counts[i].name, counts[i].value};
  }
  return static_cast<int>(counts.size());
}

}  // namespace

Counts device_counts(Device& device) {
  const roce::PortCounters counters = device.counters();
  Counts counts =
      traffic_counts(total_of(counters.sent_by_opcode), total_of(counters.received_by_opcode));
  for (size_t i = 0; i < counters.events.size(); ++i) {
    counts.push_back({roce::kCounterNames[i], counters.events[i]});
  }
  for (size_t i = static_cast<size_t>(roce::Wait::nothing) + 1; i < counters.waits.size(); ++i) {
    counts.push_back({roce::kWaitCounterNames[i], counters.waits[i]});
  }
  device.port().append_counters(counts);
  if (device.connection_manager) device.connection_manager->append_counters(counts);
  for (const auto& [opcode, names] : opcode_counter_names()) {
    const Counts values =
        traffic_counts(counters.sent_by_opcode[opcode], counters.received_by_opcode[opcode]);
    for (size_t i = 0; i < names.size(); ++i) counts.push_back({names[i].c_str(), values[i].value});
  }
  return counts;
}

Counts qp_counts(const roce::Qp& qp) {
  Counts counts = traffic_counts(qp.sent, qp.received);
  const roce::QpEventCounters events = qp.events();
  for (size_t i = 0; i < events.size(); ++i) {
    counts.push_back({roce::kQpCounterNames[i], events[i]});
  }
  const roce::recovery::Status recovery = roce::recovery::status_of(qp);
  counts.push_back({"round_trip_ns", static_cast<uint64_t>(recovery.round_trip.count())});
  counts.push_back({"window_packets", recovery.window});
  return counts;
}

uroce_qp_status status_of(const roce::Qp& qp) {
  const roce::RequesterState& requester = qp.requester;
  const bool sends = qp.state == IBV_QPS_RTS || qp.state == IBV_QPS_SQD;
  const auto credits = static_cast<int32_t>(requester.receives_promised - requester.receives_used);
  roce::Wait reason = sends ? requester.waiting_for : roce::Wait::state;
  // Posted requests that the engine has not come to yet.
  if (reason == roce::Wait::nothing && !qp.sends.empty()) reason = roce::Wait::port;
  const roce::recovery::Status recovery = roce::recovery::status_of(qp);
  return {.waiting_for = roce::kWaitNames[static_cast<size_t>(reason)],
          .round_trip_ns = static_cast<uint64_t>(recovery.round_trip.count()),
          .next_psn = requester.next_psn.value(),
          .unacknowledged_psn = requester.unacknowledged.value(),
          .expected_psn = qp.responder.expected.value(),
          .msn = qp.responder.msn & kMask24,
          .credits = requester.credits_known ? std::max(credits, 0) : -1,
          .vendor_err = static_cast<uint32_t>(qp.cause),
          .engine = qp.engine_index,
          .recovery = recovery.mode,
          .window = recovery.window};
}

}  // namespace uroce::lib

using namespace uroce::lib;

const char* uroce_vendor_err_str(uint32_t vendor_err) {
  return uroce::roce::describe_vendor_error(vendor_err);
}

int uroce_query_counters(ibv_context* context, uroce_counter* counters, size_t capacity) {
  return hand_over(context, {counters, capacity}, device_counts);
}

int uroce_query_qp_counters(ibv_qp* qp, uroce_counter* counters, size_t capacity) {
  return hand_over(qp->context, {counters, capacity},
                   [qp](Device&) { return qp_counts(Qp::of(qp)); });
}

int uroce_query_qp_status(ibv_qp* qp, uroce_qp_status* status) {
  return control(qp->context, [&](Device&) {
    write_sized(required(status, "status"), status_of(Qp::of(qp)), "uroce_qp_status");
  });
}

int uroce_query_limits(ibv_context* context, uroce_limits* limits, uroce_limits* used) {
  return control(context, [&](Device& device) {
    if (limits != nullptr) write_sized(*limits, device.limits(), "uroce_limits");
    if (used != nullptr) write_sized(*used, device.quota().used(), "uroce_limits");
  });
}
