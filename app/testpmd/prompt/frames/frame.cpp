#include "app/testpmd/prompt/frames/frame.h"

#include <algorithm>

#include "roce/wire/icrc.h"
#include "roce/wire/syndrome.h"

namespace uroce::testpmd::prompt {
namespace {

using wire::Header;

/// The extension headers have the values of wire::Header.
enum class Layer : uint8_t {
  kXrc,
  kDeth,
  kFeth,
  kReth,
  kAtomic,
  kAeth,
  kAtomicAck,
  kImmediate,
  kInvalidate,
  kEthernet,
  kVlan,
  kIpv4,
  kIpv6,
  kUdp,
  kBth,
  kCm,
  kCmReject,
  kIcrc
};

enum class Form : uint8_t { kDecimal, kHex, kMac, kAddress, kOpcode, kCode };

constexpr std::array<Choice, 3> kSyndromeKinds{{{"ack", 0}, {"rnr", 1}, {"nak", 3}}};
constexpr std::array<Choice, 1> kUnlimited{{{"unlimited", kUnlimitedCredits}}};
constexpr auto kCmMessages = numbered(0x10, "REQ", "MRA", "REJ", "REP", "RTU", "DREQ", "DREP",
                                      "SIDR-REQ", "SIDR-REP", "LAP", "APR");
constexpr uint16_t kSourcePort = 0xC000;
constexpr uint8_t kHopLimit = 64;

}  // namespace

struct HeaderField {
  std::string_view name;
  Layer layer;
  uint16_t first_bit;
  uint8_t bits;
  Form form = Form::kDecimal;
  /// The kind of syndrome that gives a code its meaning.
  uint8_t syndrome = 0;
  Choices names;

  /// Where its header starts, if the frame has that.
  [[nodiscard]] std::optional<size_t> place(const Frame& frame) const {
    const auto when = [](bool there, size_t at) {
      return there ? std::optional(at) : std::nullopt;
    };
    using enum Layer;
    if (layer == kEthernet) return 0;
    if (layer == kVlan) return when(frame.ip_ > sizeof(wire::Ethernet), sizeof(wire::Ethernet));
    if (layer == kIpv4 || layer == kIpv6)
      return when(frame.is_ipv4() == (layer == kIpv4), frame.ip_);
    if (layer == kUdp) return frame.transport_ - sizeof(wire::Udp);
    if (layer == kBth) return frame.transport_;
    if (layer == kIcrc) return frame.icrc_;
    const wire::OpcodeInfo& info = frame.info();
    if (layer == kCm || layer == kCmReject) {
      constexpr size_t kMadSize = 256;
      constexpr uint8_t kCmClass = 7;
      const size_t mad = frame.transport_ + info.size;
      const bool is_cm = frame.bth().qp() == kManagementQp && info.has(Header::deth) &&
                         mad + kMadSize <= frame.icrc_ && frame.bytes_[mad + 1] == kCmClass;
      return when(
          is_cm && (layer == kCm || frame.get("cm") == app::parse_choice("REJ", kCmMessages)), mad);
    }
    const auto header = static_cast<Header>(std::min(layer, kImmediate));
    const bool other_extra = header == Header::extra &&
                             (layer == kInvalidate) != (info.extra == wire::Extra::invalidate);
    return when(info.has(header) && !other_extra && frame.transport_ + info.size <= frame.icrc_,
                frame.transport_ + info.offset(header));
  }

  [[nodiscard]] std::optional<uint64_t> read(const uint8_t* header) const {
    uint64_t number = 0;
    for (size_t bit = first_bit; bit < first_bit + bits; ++bit) {
      number = number << 1 | (header[bit / 8] >> (7 - bit % 8) & 1);
    }
    if (form != Form::kCode) return number;
    if ((header[0] & wire::kSyndromeKindMask) != syndrome) return std::nullopt;
    if (syndrome != wire::kAck) return number;
    return number == wire::kNoCreditInformation ? kUnlimitedCredits : wire::credits_of(number);
  }

  void write(uint8_t* header, uint64_t number) const {
    if (form == Form::kCode) header[0] = syndrome;
    if (form == Form::kCode && syndrome == wire::kAck) {
      number = number == kUnlimitedCredits ? wire::kNoCreditInformation : wire::credit_code(number);
    }
    for (size_t bit = first_bit + bits; bit-- > first_bit; number >>= 1) {
      const unsigned mask = 0x80U >> (bit % 8);
      header[bit / 8] = (header[bit / 8] & ~mask) | ((number & 1) != 0 ? mask : 0);
    }
  }

  [[nodiscard]] Parameter parameter() const {
    if (form == Form::kMac) return value(name, Kind::kMac);
    if (form == Form::kAddress) return value(name, Kind::kAddress);
    const uint64_t most = UINT64_MAX >> (64 - bits);
    if (form == Form::kOpcode) return choice(name, opcode_names(), {}, most);
    if (!names.empty()) return choice(name, names, {}, most);
    if (form == Form::kCode && syndrome == wire::kAck) return credit_count({});
    return number(name, {}, most);
  }

  void add_to(Record& record, const uint8_t* header) const {
    const uint8_t* start = header + first_bit / 8;
    if (form == Form::kMac) {
      record.add_text(name, to_string(load<MacAddress>(start)));
    } else if (form == Form::kAddress) {
      record.add_text(name,
                      to_string(layer == Layer::kIpv4 ? IpAddress::from_v4(load<Ipv4Bytes>(start))
                                                      : load<IpAddress>(start)));
    } else if (const std::optional<uint64_t> found = read(header); found && form == Form::kHex) {
      record.add_hex(name, *found);
    } else if (found) {
      record.add_choice(name, *found, parameter().choices);
    }
  }
};

namespace {

constexpr auto header_fields() {
  using enum Layer;
  using enum Form;
  return std::to_array<HeaderField>({
      {"dst-mac", kEthernet, 0, 48, kMac},
      {"src-mac", kEthernet, 48, 48, kMac},
      {"ethertype", kEthernet, 96, 16, kHex},
      {"priority", kVlan, 0, 3},
      {"vlan", kVlan, 4, 12},
      {"dscp", kIpv4, 8, 6},
      {"ecn", kIpv4, 14, 2},
      {"ip-length", kIpv4, 16, 16},
      {"ip-id", kIpv4, 32, 16},
      {"ip-fragment", kIpv4, 48, 16, kHex},
      {"ttl", kIpv4, 64, 8},
      {"ip-protocol", kIpv4, 72, 8},
      {"ip-checksum", kIpv4, 80, 16, kHex},
      {"src-ip", kIpv4, 96, 32, kAddress},
      {"dst-ip", kIpv4, 128, 32, kAddress},
      {"dscp", kIpv6, 4, 6},
      {"ecn", kIpv6, 10, 2},
      {"flow-label", kIpv6, 12, 20, kHex},
      {"ip-length", kIpv6, 32, 16},
      {"ip-protocol", kIpv6, 48, 8},
      {"ttl", kIpv6, 56, 8},
      {"src-ip", kIpv6, 64, 128, kAddress},
      {"dst-ip", kIpv6, 192, 128, kAddress},
      {"src-port", kUdp, 0, 16},
      {"dst-port", kUdp, 16, 16},
      {"udp-length", kUdp, 32, 16},
      {"udp-checksum", kUdp, 48, 16, kHex},
      {"opcode", kBth, 0, 8, kOpcode},
      {"solicited", kBth, 8, 1},
      {"migrated", kBth, 9, 1},
      {"pad", kBth, 10, 2},
      {"version", kBth, 12, 4},
      {"pkey", kBth, 16, 16, kHex},
      {"fecn", kBth, 32, 1},
      {"becn", kBth, 33, 1},
      {"reserved6", kBth, 34, 6},
      {"dest-qp", kBth, 40, 24, kHex},
      {"ack-request", kBth, 64, 1},
      {"reserved7", kBth, 65, 7},
      {"psn", kBth, 72, 24, kHex},
      {"srqn", kXrc, 8, 24, kHex},
      {"qkey", kDeth, 0, 32, kHex},
      {"src-qp", kDeth, 40, 24, kHex},
      {"selectivity", kFeth, 26, 2},
      {"placement", kFeth, 28, 4},
      {"address", kReth, 0, 64, kHex},
      {"rkey", kReth, 64, 32, kHex},
      {"dma-length", kReth, 96, 32},
      {"address", kAtomic, 0, 64, kHex},
      {"rkey", kAtomic, 64, 32, kHex},
      {"operand", kAtomic, 96, 64},
      {"compare", kAtomic, 160, 64},
      {"syndrome", kAeth, 0, 8, kHex},
      {"answer", kAeth, 1, 2, kDecimal, 0, kSyndromeKinds},
      {"credits", kAeth, 3, 5, kCode, wire::kAck},
      {"rnr-timer", kAeth, 3, 5, kCode, wire::kRnrNak},
      {"nak", kAeth, 3, 5, kCode, wire::kNak, kNakCodes},
      {"msn", kAeth, 8, 24},
      {"original", kAtomicAck, 0, 64},
      {"imm", kImmediate, 0, 32, kHex},
      {"invalidate", kInvalidate, 0, 32, kHex},
      {"cm", kCm, 128, 16, kDecimal, 0, kCmMessages},
      {"reason", kCmReject, 272, 16, kDecimal, 0, kRejectReasons},
      {"icrc", kIcrc, 0, 32, kHex},
  });
}

constexpr auto kFields = header_fields();

const HeaderField* find_field(const Frame& frame, std::string_view name) {
  for (const HeaderField& field : kFields) {
    if (field.name == name && field.place(frame)) return &field;
  }
  return nullptr;
}

template <class Part>
void append(Octets& bytes, const Part& part) {
  bytes.resize(bytes.size() + sizeof part);
  store(&bytes[bytes.size() - sizeof part], part);
}

}  // namespace

std::optional<Frame> Frame::parse(Bytes bytes) {
  constexpr size_t kLeastInIp = sizeof(wire::Udp) + sizeof(wire::Bth) + wire::kIcrcSize;
  Frame frame;
  frame.ip_ = sizeof(wire::Ethernet);
  if (bytes.size() < frame.ip_ + sizeof(wire::Ipv4) + kLeastInIp) return std::nullopt;
  const auto type = [&]() -> uint16_t { return load<Be16>(&bytes[frame.ip_ - sizeof(Be16)]); };
  if (type() == wire::kEtherTypeVlan) frame.ip_ += sizeof(wire::VlanTag);

  size_t udp = frame.ip_;
  size_t end = frame.ip_;
  if (type() == wire::kEtherTypeIpv4) {
    const auto ip = load<wire::Ipv4>(&bytes[frame.ip_]);
    if (ip.version_and_length != wire::Ipv4::kNoOptions) return std::nullopt;
    udp += sizeof ip;
    end += ip.protocol == wire::kProtocolUdp ? uint16_t{ip.total_length} : 0;
  } else if (type() == wire::kEtherTypeIpv6) {
    const auto ip = load<wire::Ipv6>(&bytes[frame.ip_]);
    if (ip.version_class_flow >> 28 != 6) return std::nullopt;
    udp += sizeof ip;
    end += ip.protocol == wire::kProtocolUdp ? sizeof ip + ip.payload_length : 0;
  }
  if (end < udp + kLeastInIp || end > bytes.size() ||
      load<wire::Udp>(&bytes[udp]).destination_port != wire::kRocePort) {
    return std::nullopt;
  }
  frame.bytes_.assign(bytes.begin(), bytes.end());
  frame.transport_ = udp + sizeof(wire::Udp);
  frame.icrc_ = end - wire::kIcrcSize;
  frame.info_ = &wire::kOpcodes[frame.bth().opcode];
  return frame;
}

Frame Frame::build(const FrameAddresses& addresses, uint8_t opcode, Bytes payload) {
  const bool ipv4 = addresses.destination.is_v4();
  const uint16_t type = ipv4 ? wire::kEtherTypeIpv4 : wire::kEtherTypeIpv6;
  const uint32_t pad = wire::pad_for(payload.size());
  const size_t headers = wire::kOpcodes[opcode].size;
  const auto length =
      static_cast<uint16_t>(sizeof(wire::Udp) + headers + payload.size() + pad + wire::kIcrcSize);
  Octets bytes;
  append(bytes, wire::Ethernet{addresses.destination_mac, addresses.source_mac,
                               addresses.tag ? wire::kEtherTypeVlan : type});
  if (addresses.tag) append(bytes, wire::VlanTag{*addresses.tag, type});
  if (ipv4) {
    append(bytes, wire::Ipv4{.total_length = static_cast<uint16_t>(sizeof(wire::Ipv4) + length),
                             .hop_limit = kHopLimit,
                             .protocol = wire::kProtocolUdp,
                             .source = addresses.source.v4(),
                             .destination = addresses.destination.v4()});
  } else {
    append(bytes, wire::Ipv6{.payload_length = length,
                             .protocol = wire::kProtocolUdp,
                             .hop_limit = kHopLimit,
                             .source = addresses.source,
                             .destination = addresses.destination});
  }
  append(bytes, wire::Udp{kSourcePort, wire::kRocePort, length});
  const auto flags = static_cast<uint8_t>(wire::Bth::kMigrated | pad << wire::Bth::kPadShift);
  append(bytes, wire::Bth{opcode, flags, wire::kDefaultPkey});
  bytes.resize(bytes.size() + headers - sizeof(wire::Bth));
  bytes.insert(bytes.end(), payload.begin(), payload.end());
  bytes.resize(bytes.size() + pad + wire::kIcrcSize);
  return parse(bytes).value();
}

bool Frame::is_ipv4() const { return transport_ - ip_ == sizeof(wire::Ipv4) + sizeof(wire::Udp); }

FrameAddresses Frame::addresses() const {
  const auto ethernet = load<wire::Ethernet>(bytes_.data());
  FrameAddresses addresses{ethernet.source, ethernet.destination};
  if (ip_ > sizeof ethernet) addresses.tag = load<wire::VlanTag>(&bytes_[sizeof ethernet]).control;
  if (is_ipv4()) {
    const auto ip = load<wire::Ipv4>(&bytes_[ip_]);
    addresses.source = IpAddress::from_v4(ip.source);
    addresses.destination = IpAddress::from_v4(ip.destination);
  } else {
    const auto ip = load<wire::Ipv6>(&bytes_[ip_]);
    addresses.source = ip.source;
    addresses.destination = ip.destination;
  }
  return addresses;
}

std::optional<uint64_t> Frame::get(std::string_view name) const {
  const HeaderField* field = find_field(*this, name);
  return field == nullptr ? std::nullopt : field->read(&bytes_[*field->place(*this)]);
}

bool Frame::set(std::string_view name, uint64_t number) {
  const HeaderField* field = find_field(*this, name);
  if (field == nullptr) return false;
  field->write(&bytes_[*field->place(*this)], number);
  set_by_hand_.emplace_back(name);
  return true;
}

bool Frame::set(const Argument& argument) {
  if (argument.bytes.empty()) return set(argument.parameter.name, argument.numbers.at(0));
  const HeaderField* field = find_field(*this, argument.parameter.name);
  if (field == nullptr) return false;
  if (field->form == Form::kAddress &&
      load<IpAddress>(argument.bytes.data()).is_v4() != is_ipv4()) {
    return false;
  }
  std::ranges::copy(Bytes(argument.bytes).last(field->bits / 8),
                    &bytes_[*field->place(*this) + field->first_bit / 8]);
  return true;
}

void Frame::seal() {
  const auto is_ours = [this](const char* name) {
    return std::ranges::count(set_by_hand_, name) == 0;
  };
  if (is_ours("udp-checksum")) store(&bytes_[transport_ - sizeof(Be16)], Be16{});
  if (is_ipv4() && is_ours("ip-checksum")) {
    uint8_t* checksum = &bytes_[ip_ + offsetof(wire::Ipv4, checksum)];
    store(checksum, Be16{});
    const uint32_t sum = wire::checksum_add(0, {&bytes_[ip_], sizeof(wire::Ipv4)});
    store(checksum, Be16{wire::checksum_finish(sum)});
  }
  if (!is_ours("icrc")) return;
  const uint32_t icrc = wire::icrc({&bytes_[ip_], icrc_ - ip_});
  for (size_t i = 0; i < wire::kIcrcSize; ++i) bytes_[icrc_ + i] = icrc >> (8 * i);
}

void Frame::corrupt(uint64_t random) {
  const size_t start = transport_ + sizeof(wire::Bth);
  bytes_[start + random / 8 % (icrc_ + wire::kIcrcSize - start)] ^= 1U << (random % 8);
}

bool Frame::is_valid() const {
  return wire::icrc_matches({&bytes_[ip_], icrc_ + wire::kIcrcSize - ip_});
}

Record Frame::record() const {
  Record record;
  for (const HeaderField& field : kFields) {
    if (const auto place = field.place(*this)) field.add_to(record, &bytes_[*place]);
  }
  const size_t start = transport_ + info_->size + bth().pad();
  record.add("payload", icrc_ - std::min(icrc_, start));
  record.add("valid", is_valid() ? 1 : 0);
  return record;
}

const Parameters& frame_fields() {
  static const Parameters all = [] {
    Parameters parameters;
    for (const HeaderField& field : kFields) {
      if (std::ranges::count(parameters, field.name, &Parameter::name) == 0) {
        parameters.push_back(field.parameter());
      }
    }
    return parameters;
  }();
  return all;
}

Choices opcode_names() {
  static std::array<std::string, wire::kOpcodes.size()> names;
  static const std::vector<Choice> all = [] {
    std::vector<Choice> choices;
    for (size_t opcode = 0; opcode < names.size(); ++opcode) {
      names[opcode] = keyword(wire::opcode_name(opcode));
      if (names[opcode].starts_with("rc-")) names[opcode].erase(0, 3);
      if (!names[opcode].empty()) choices.push_back({names[opcode], opcode});
    }
    return choices;
  }();
  return all;
}

Parameter credit_count(std::string_view help) {
  Parameter count = choice("credits", kUnlimited, help, wire::credits_of(30));
  count.placeholder = "N|unlimited";
  return count;
}

}  // namespace uroce::testpmd::prompt
