// Frames that are built by hand, captured and judged.

#include "app/testpmd/prompt/commands/commands.h"

namespace uroce::testpmd::prompt {
namespace {

constexpr uint64_t kLongestPayload = 16384;

FrameAddresses addresses_to(Session& session, const IpAddress& destination) {
  const uroce_next_hop hop = next_hop(session, destination);
  return {load<MacAddress>(hop.source_mac), load<MacAddress>(hop.mac),
          hop.vlan_id < 0 ? std::nullopt : std::optional<uint16_t>(hop.vlan_id),
          address_of(hop.source), destination};
}

/// What the QP would itself put in its next request, or in an answer to the last that it took.
void follow_qp(Frame& frame, const QueuePair& pair) {
  const Record now = pair.record();
  const bool answers = frame.info().is_response();
  frame.set("dest-qp", pair.remote_qp);
  frame.set("psn", answers ? now.at("remote-psn").number - 1 : now.at("psn").number);
  frame.set("msn", now.at("msn").number);
  frame.set("src-qp", pair.qp->qp_num);
  frame.set("qkey", pair.qkey);
  if (!pair.remote) return;
  frame.set("address", pair.remote->address);
  frame.set("rkey", pair.remote->rkey);
}

void send_frame(Session& session, const Call& call) {
  const auto pair = call.has("qp") ? qp_of(session, call) : nullptr;
  const IpAddress to =
      pair && pair->peer && !call.has("to") ? *pair->peer : session.destination(call);
  FrameAddresses addresses = addresses_to(session, to);
  if (!addresses.tag && (call.has("vlan") || call.has("priority"))) addresses.tag = 0;
  Octets payload(call.number("payload", natural_length(call).value_or(0)));
  if (payload.size() > kLongestPayload)
    refuse(EMSGSIZE, "the payload is over ", kLongestPayload, " bytes");
  fill_with_data(call, payload);

  const auto opcode = static_cast<uint8_t>(call.number("layout"));
  Frame frame = Frame::build(addresses, opcode, payload);
  const wire::OpcodeInfo& info = frame.info();
  const bool is_cnp = opcode == wire::kCnpOpcode;
  frame.set("ack-request", info.last() && !info.is_response() && !is_cnp ? 1 : 0);
  frame.set("becn", is_cnp ? 1 : 0);
  frame.set("dma-length", payload.size());
  frame.set("credits", kUnlimitedCredits);
  if (pair) follow_qp(frame, *pair);
  for (const Parameter& field : frame_fields()) {
    if (const Argument* given = call.find(field.name); given != nullptr && !frame.set(*given)) {
      refuse(EINVAL, "this frame has no field ", quote(field.name), " that can take this value");
    }
  }
  frame.seal();
  session.here().frame_hook().send(frame.bytes());
}

void send_raw(Session& session, const Call& call) {
  Octets bytes = call.find("bytes")->bytes;
  if (call.has("seal")) {
    std::optional<Frame> frame = Frame::parse(bytes);
    if (!frame) refuse(EINVAL, "only a whole RoCE frame can be sealed");
    frame->seal();
    bytes = frame->bytes();
  }
  session.here().frame_hook().send(bytes);
}

void start_capture(Session& session, const Call& call) {
  session.here().frame_hook().start_capture(call.text("file"));
  session.here().judged_frames = {};
}

void stop_capture(Session& session, const Call& /*call*/) {
  const uint64_t frames = session.here().frame_hook().stop_capture();
  session.show(Record().add("frames", frames), text(frames, " frames captured\n"));
}

void show_frames(Session& session, const Call& call) {
  const std::vector<FrameHook::Seen> all = session.here().frame_hook().seen_after(0).frames;
  for (const auto& seen : std::span(all).last(std::min(call.number("last", 20), all.size()))) {
    const auto direction = static_cast<uint64_t>(seen.direction);
    session.show(seen.record().add_choice("direction", direction, kDirections),
                 seen.summary(call.has("full")) + "\n");
  }
}

/// Looks from where the last match in this direction was.
std::optional<FrameHook::Seen> find_frame(Session& session, const Call& call, Interval timeout) {
  Node& node = session.here();
  const auto direction = static_cast<Direction>(call.number("direction"));
  uint64_t looked = node.judged_frames.at(call.number("direction"));
  std::optional<FrameHook::Seen> found;
  bool missed_some = false;
  const auto came = [&] {
    const FrameHook::Remembered remembered = node.frame_hook().seen_after(looked);
    missed_some |= remembered.last_forgotten.at(call.number("direction")) > looked;
    for (const FrameHook::Seen& seen : remembered.frames) {
      looked = seen.number;
      const bool wants_cm = call.has("dest-qp") || call.has("cm") || call.has("reason");
      if (seen.frame.bth().qp() == kManagementQp && !wants_cm) continue;
      if (seen.direction != direction || !call.mismatch(seen.record()).empty()) continue;
      found = seen;
      return true;
    }
    return false;
  };
  if (!session.wait_until(came, timeout) && missed_some) {
    fail_expectation(call, text("some frames could not be checked, as only the last ",
                                FrameHook::kMostRemembered, " are remembered"));
  }
  return found;
}

void expect_frame(Session& session, const Call& call) {
  constexpr uint64_t kShown = 8;
  const std::optional<FrameHook::Seen> seen = find_frame(session, call, session.timeout(call));
  if (!seen) {
    const std::string last = session.here().frame_hook().last_frames(kShown);
    fail_expectation(call,
                     last.empty() ? "no frame came" : "no frame matched; the last were" + last);
  }
  session.here().judged_frames.at(call.number("direction")) = seen->number;
  session.remember("frame", seen->record());
}

void expect_no_frame(Session& session, const Call& call) {
  if (const auto seen = find_frame(session, call, quiet_time(call))) {
    fail_expectation(call, "this frame matched\n" + seen->summary());
  }
}

}  // namespace

Commands frame_commands() {
  const Parameter way = choice("direction", kDirections);
  Parameter layout =
      choice("layout", opcode_names(), "The opcode, which decides the headers", UINT8_MAX);
  layout.placeholder = "OPCODE";
  const Parameters building{
      named("qp", "QP", "Fill in the fields as this QP would"), to_option(),
      number("payload", "The payload length (that of the data)", kLongestPayload)};
  const Parameters fields =
      conditions(frame_fields() +
                 Parameters{number("payload", "The payload length"),
                            number("valid", "1 if the ICRC is right", 1),
                            number("time-us", "Microseconds since the capture began", UINT64_MAX)});
  return {
      Command("send frame", {layout}, building + data_options() + frame_fields(),
              "Build and send a frame; its ICRC is valid unless you give icrc", send_frame),
      Command("send raw", {value("bytes", Kind::kBytes)},
              {flag("seal", "Recompute the checksums and the ICRC")},
              "Send these bytes as an Ethernet frame", send_raw),
      Command("capture start", {omissible({"file", Kind::kText, "FILE"})}, {},
              "Keep frames for show and expect, and write them to a pcap file", start_capture),
      Command("capture stop", {}, {}, "Stop capturing, and close the file", stop_capture),
      Command("show frames", {},
              {number("last", "How many (20)"), flag("full", "Show every field")},
              "Show the last RoCE frames of the capture", show_frames),
      Command("expect frame", {way}, fields + Parameters{within_option()},
              "Wait for a frame that matches, later than the last match", expect_frame),
      Command("expect no frame", {way}, fields + Parameters{for_option()},
              "Fail if a frame matches, later than the last match", expect_no_frame),
  };
}

}  // namespace uroce::testpmd::prompt
