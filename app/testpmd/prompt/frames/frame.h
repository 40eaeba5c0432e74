// A RoCE frame whose header fields are read and written by name. It may be invalid.
#pragma once

#include "app/testpmd/prompt/language/command.h"
#include "roce/wire/inet.h"
#include "roce/wire/opcode.h"

namespace uroce::testpmd::prompt {

using Octets = std::vector<uint8_t>;

inline constexpr uint64_t kUnlimitedCredits = UINT32_MAX;

inline constexpr std::array<Choice, 4> kNakCodes{
    {{"sequence", 0}, {"invalid-request", 1}, {"remote-access", 2}, {"remote-operation", 3}}};

/// The reasons that a CM REJ may give on RoCE.
inline constexpr auto kRejectReasons =
    std::to_array<Choice>({{"no-qp", 1},
                           {"no-resources", 3},
                           {"timeout", 4},
                           {"unsupported", 5},
                           {"invalid-comm-id", 6},
                           {"invalid-comm-instance", 7},
                           {"invalid-service-id", 8},
                           {"invalid-transport-type", 9},
                           {"stale-connection", 10},
                           {"invalid-gid", 12},
                           {"invalid-sl", 14},
                           {"invalid-traffic-class", 15},
                           {"invalid-hop-limit", 16},
                           {"invalid-packet-rate", 17},
                           {"invalid-mtu", 26},
                           {"insufficient-responder-resources", 27},
                           {"consumer-defined", 28},
                           {"invalid-rnr-retry", 29},
                           {"duplicate-comm-id", 30},
                           {"invalid-class-version", 31},
                           {"invalid-flow-label", 32},
                           {"unsupported-vendor-option", 35}});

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
