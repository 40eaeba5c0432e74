#include "roce/wire/sack.h"

#include <algorithm>

namespace uroce::wire {
namespace {

struct SackHeader {
  uint8_t kind;
  uint8_t range_count;
  Be16 duplicates;
  Be32 receiver;
  Be32 sender;
  /// A share has its spacing here.
  Be32 host_delay_ns;
  Be64 timestamp;
};
static_assert(sizeof(SackHeader) == Sack::kHeaderSize);

/// Base version 1, the last vendor class that needs no OUI, class version 1, and the method Send,
/// to which no stack responds.
constexpr std::array<uint8_t, 4> kMadStart = {1, 0x0F, 1, 0x03};
/// Other vendors may use the same class.
constexpr std::array<uint8_t, 8> kSignature = {'u', 'r', 'o', 'c', 'e', 'S', 'A', '1'};

struct AgreementMad {
  std::array<uint8_t, 4> start = kMadStart;
  Be32 status;
  Be64 transaction;
  Be16 attribute;
  std::array<uint8_t, 6> reserved{};
  std::array<uint8_t, 8> signature = kSignature;
  Be32 receiver_qp;
  Be32 sender_qp;
  Be32 receiver;
  Be32 sender;
  Be32 reach;
};

Nonce nonce_of(uint32_t value) { return Nonce{value}; }
Be32 field_of(Nonce nonce) { return static_cast<uint32_t>(nonce); }

}  // namespace

Bytes encode(const Sack& sack, Sack::Buffer& buffer) {
  const Duration time = sack.kind == Sack::Kind::share ? sack.spacing : sack.host_delay;
  const auto delay = static_cast<uint32_t>(std::min<int64_t>(time.count(), UINT32_MAX));
  uint8_t* end =
      store(buffer.data(),
            SackHeader{static_cast<uint8_t>(sack.kind), static_cast<uint8_t>(sack.ranges.size()),
                       sack.duplicates, field_of(sack.receiver), field_of(sack.sender), delay,
                       static_cast<uint64_t>(sack.timestamp.time_since_epoch().count())});
  for (const PsnRange& range : sack.ranges) {
    end = store(end, Be32((range.count - 1) << 24 | range.first.value()));
  }
  return {buffer.data(), end};
}

std::optional<Sack> decode_sack(Bytes payload, std::span<PsnRange, Sack::kMostRanges> ranges) {
  if (payload.size() < sizeof(SackHeader)) return std::nullopt;
  const auto header = load<SackHeader>(payload.data());
  const auto kind = static_cast<Sack::Kind>(header.kind);
  const size_t count = header.range_count;
  if (kind < Sack::Kind::report || kind > Sack::Kind::share ||
      count > (kind == Sack::Kind::report ? Sack::kMostRanges : 0) ||
      payload.size() != sizeof(SackHeader) + count * sizeof(Be32) || header.receiver == 0 ||
      header.sender == 0 || header.timestamp > uint64_t{INT64_MAX}) {
    return std::nullopt;
  }
  for (size_t i = 0; i < count; ++i) {
    const uint32_t word = load<Be32>(&payload[sizeof(SackHeader) + i * sizeof(Be32)]);
    ranges[i] = {Psn(word), (word >> 24) + 1};
  }
  Sack sack{.kind = kind,
            .receiver = nonce_of(header.receiver),
            .sender = nonce_of(header.sender),
            .duplicates = header.duplicates,
            .timestamp = Time(Duration(uint64_t{header.timestamp})),
            .ranges = ranges.first(count)};
  (kind == Sack::Kind::share ? sack.spacing : sack.host_delay) =
      Duration(uint32_t{header.host_delay_ns});
  return sack;
}

std::array<uint8_t, SackAgreement::kSize> encode(const SackAgreement& agreement) {
  std::array<uint8_t, SackAgreement::kSize> mad{};
  store(mad.data(), AgreementMad{.attribute = static_cast<uint16_t>(agreement.kind),
                                 .receiver_qp = value_of(agreement.receiver_qp),
                                 .sender_qp = value_of(agreement.sender_qp),
                                 .receiver = field_of(agreement.receiver),
                                 .sender = field_of(agreement.sender),
                                 .reach = agreement.reach});
  return mad;
}

std::optional<SackAgreement> decode_agreement(Bytes mad) {
  using enum SackAgreement::Kind;
  if (mad.size() != SackAgreement::kSize) return std::nullopt;
  const auto fields = load<AgreementMad>(mad.data());
  const auto kind = static_cast<SackAgreement::Kind>(uint16_t{fields.attribute});
  if (fields.start != kMadStart || fields.status != 0 || fields.signature != kSignature ||
      (kind != offer && kind != accept) || (fields.receiver == 0) != (kind == offer) ||
      fields.sender == 0 || fields.reach == 0) {
    return std::nullopt;
  }
  return SackAgreement{kind,
                       QpNumber{fields.receiver_qp & kMask24},
                       QpNumber{fields.sender_qp & kMask24},
                       nonce_of(fields.receiver),
                       nonce_of(fields.sender),
                       fields.reach};
}

}  // namespace uroce::wire
