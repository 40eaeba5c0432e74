// Filling, dumping and comparing regions.
#include <fmt/core.h>

#include "app/testpmd/base/console.h"
#include "app/testpmd/prompt/commands/commands.h"
#include "app/testpmd/traffic/pattern.h"

namespace uroce::testpmd::prompt {
namespace {

constexpr size_t kDumpedByDefault = 256;
constexpr size_t kBytesPerRow = 16;

/// The one option that gives the bytes, or null.
const Argument* data_of(const Call& call) {
  const Argument* found = nullptr;
  for (const std::string_view name : {"pattern", "byte", "word", "hex", "text", "with"}) {
    if (!call.has(name)) continue;
    if (found != nullptr)
      refuse(EINVAL, quote(name), " does not go with ", quote(found->parameter.name));
    found = call.find(name);
  }
  return found;
}

Octets unit_of(const Argument& data) {
  const std::string_view name = data.parameter.name;
  if (name == "hex") return data.bytes;
  if (name == "text") return {data.text.begin(), data.text.end()};
  if (name == "byte") return {static_cast<uint8_t>(data.numbers.front())};
  Octets word(sizeof(uint64_t));
  store(word.data(), data.numbers.front());
  return word;
}

MutableBytes chosen_part(Session& session, const Call& call) {
  return session.here()
      .get<Region>(call.text("mr"))
      ->part(call.number("offset"),
             call.has("length") ? call.number("length") : natural_length(call));
}

void fill_region(Session& session, const Call& call) {
  if (!fill_with_data(call, chosen_part(session, call))) {
    refuse(EINVAL, "fill needs one of these options: pattern, byte, word, hex or text");
  }
}

void dump_region(Session& session, const Call& call) {
  Bytes bytes = chosen_part(session, call);
  if (!call.has("length")) bytes = bytes.first(std::min(bytes.size(), kDumpedByDefault));
  for (size_t at = 0; at < bytes.size(); at += kBytesPerRow) {
    if (take_signal()) refuse(EINTR, "interrupted");
    const Bytes row = bytes.subspan(at, std::min(kBytesPerRow, bytes.size() - at));
    std::string digits;
    std::string letters;
    for (const uint8_t byte : row) {
      digits += fmt::format("{:02x} ", byte);
      letters += byte >= ' ' && byte <= '~' ? static_cast<char>(byte) : '.';
    }
    const uint64_t offset = call.number("offset") + at;
    session.show(
        Record().add("offset", offset).add_text("hex", digits.substr(0, digits.size() - 1)),
        fmt::format("{:08x}  {:<48} |{}|\n", offset, digits, letters));
  }
}

void compare_region(Session& session, const Call& call) {
  const Bytes ours = chosen_part(session, call);
  std::optional<Buffer> spelt;
  Bytes wanted;
  if (data_of(call) == nullptr) {
    refuse(EINVAL, "compare needs one of these options: with, pattern, byte, word, hex or text");
  }
  if (call.has("with")) {
    wanted = session.here()
                 .get<Region>(call.text("with"))
                 ->part(call.number("with-offset"), ours.size());
  } else if (!ours.empty()) {
    fill_with_data(call, spelt.emplace(ours.size()).bytes());
    wanted = spelt->bytes();
  }
  if (session.wait_until([&] { return std::ranges::equal(ours, wanted); }, call.time("within")))
    return;
  const size_t at = std::ranges::mismatch(ours, wanted).in1 - ours.begin();
  // A peer's WRITE may have landed since.
  if (at == ours.size()) return;
  fail_expectation(call, fmt::format("offset {} holds {:#04x}, not {:#04x}",
                                     call.number("offset") + at, ours[at], wanted[at]));
}

}  // namespace

Parameters data_options() {
  return {number("pattern", "Pseudo-random bytes, from this seed", UINT64_MAX),
          number("byte", "One byte", UINT8_MAX),
          number("word", "64 bits in the host's order, as atomics have them", UINT64_MAX),
          value("hex", Kind::kBytes, "Bytes such as 00ff17 or 00 ff 17"),
          value("text", Kind::kText, "Characters")};
}

std::optional<uint64_t> natural_length(const Call& call) {
  if (!call.has("word") && !call.has("hex") && !call.has("text")) return std::nullopt;
  return unit_of(*data_of(call)).size();
}

bool fill_with_data(const Call& call, MutableBytes bytes) {
  const Argument* data = data_of(call);
  if (data == nullptr) return false;
  if (call.has("pattern")) {
    Pattern(call.number("pattern"), 0, 0).fill(bytes);
    return true;
  }
  const Octets unit = unit_of(*data);
  if (unit.empty()) refuse(EINVAL, "text: it is empty");
  for (size_t at = 0; at < bytes.size(); ++at) bytes[at] = unit[at % unit.size()];
  return true;
}

Commands memory_commands() {
  const Parameter mr = named("mr", "MR");
  const Parameters part{
      number("offset", "Where to start (0)", UINT64_MAX),
      number("length", "Bytes (those of the data, or else to the end)", UINT64_MAX)};
  const Parameters comparing{
      named("with", "MR", "Compare with this other MR"),
      number("with-offset", "Where to start in the other MR (0)", UINT64_MAX),
      value("within", Kind::kTime, "How long to wait for a match (0)")};
  return {
      Command("fill", {mr}, part + data_options(), "Write data to an MR, repeated to the length",
              fill_region),
      Command("dump", {mr}, part, "Show an MR's bytes; 256 unless given a length", dump_region),
      Command("compare", {mr}, part + data_options() + comparing,
              "Fail unless an MR holds this data", compare_region),
  };
}

}  // namespace uroce::testpmd::prompt
