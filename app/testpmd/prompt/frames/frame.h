// A RoCE frame whose header fields are read and written by name. It may be invalid.
#pragma once

#include "app/testpmd/prompt/language/command.h"
#include "roce/wire/inet.h"
#include "roce/wire/opcode.h"

namespace uroce::testpmd::prompt {

using Octets = std::vector<uint8_t>;

inline constexpr uint64_t kUnlimitedCredits = UINT32_MAX;

inline constexpr auto kNakCodes =
    numbered(0, "sequence", "invalid-request", "remote-access", "remote-operation");

/// Of a CM REJ.
inline constexpr auto kRejectReasons = numbered(
    1, "no-qp", "no-eec", "no-resources", "timeout", "unsupported", "invalid-comm-id",
    "invalid-comm-instance", "invalid-service-id", "invalid-transport-type", "stale-connection",
    "no-rdc", "invalid-gid", "invalid-lid", "invalid-sl", "invalid-traffic-class",
    "invalid-hop-limit", "invalid-packet-rate", "invalid-alt-gid", "invalid-alt-lid",
    "invalid-alt-sl", "invalid-alt-traffic-class", "invalid-alt-hop-limit",
    "invalid-alt-packet-rate", "port-and-cm-redirect", "port-redirect", "invalid-mtu",
    "insufficient-responder-resources", "consumer-defined", "invalid-rnr-retry",
    "duplicate-comm-id", "invalid-class-version", "invalid-flow-label", "invalid-alt-flow-label");

struct FrameAddresses {
  MacAddress source_mac;
  MacAddress destination_mac;
  /// The 802.1Q control word.
  std::optional<uint16_t> tag;
  IpAddress source;
  IpAddress destination;
};

class Frame {
 public:
  /// Nothing unless it is UDP to port 4791, with room for a BTH and an ICRC.
  static std::optional<Frame> parse(Bytes bytes);
  /// With the headers that the opcode calls for, mostly zero. It is not sealed.
  static Frame build(const FrameAddresses& addresses, uint8_t opcode, Bytes payload);

  [[nodiscard]] const Octets& bytes() const { return bytes_; }
  [[nodiscard]] wire::Bth bth() const { return load<wire::Bth>(&bytes_[transport_]); }
  /// Of the opcode that it was parsed or built with.
  [[nodiscard]] const wire::OpcodeInfo& info() const { return *info_; }
  [[nodiscard]] FrameAddresses addresses() const;

  /// Nothing if the frame has no such field.
  [[nodiscard]] std::optional<uint64_t> get(std::string_view name) const;
  /// These return false if the frame has no such field. No other byte moves.
  bool set(std::string_view name, uint64_t number);
  bool set(const Argument& argument);

  /// Recomputes the checksums and the ICRC, except those that were set by hand.
  void seal();
  /// Flips a bit that the ICRC guards.
  void corrupt(uint64_t random);

  /// Whether its ICRC is right.
  [[nodiscard]] bool is_valid() const;

  /// Every field, and `payload` and `valid`.
  [[nodiscard]] Record record() const;

 private:
  friend struct HeaderField;

  Frame() = default;
  [[nodiscard]] bool is_ipv4() const;

  Octets bytes_;
  size_t ip_ = 0;
  size_t transport_ = 0;
  size_t icrc_ = 0;
  const wire::OpcodeInfo* info_ = nullptr;
  Words set_by_hand_;
};

/// One for each name that set() takes.
const Parameters& frame_fields();
Choices opcode_names();

Parameter credit_count(std::string_view help);

}  // namespace uroce::testpmd::prompt
