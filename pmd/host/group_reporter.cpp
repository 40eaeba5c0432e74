#include "pmd/host/group_reporter.h"

#include <utility>

namespace uroce::pmd {

using std::chrono::milliseconds;
using std::chrono::seconds;

struct GroupReporter::Dialect {
  uint8_t protocol;
  size_t address_size;
  /// How many bytes lie between the header and the group, in a query or an older version's report.
  size_t gap;
  uint8_t report;
  uint8_t old_report;
  uint8_t old_leave;
  IpAddress all_hosts;
  IpAddress all_routers;
  IpAddress report_routers;
};

namespace {

constexpr uint8_t kIgmpV1Report = 0x12;
constexpr Duration kRepeatWithin = seconds(1);
// Two query intervals and a response interval, at their defaults.
constexpr Duration kOldQuerierPresent = seconds(260);
// Fits the smallest MTU that IPv6 allows.
constexpr size_t kLargestReport = 1280;

constexpr IpAddress v4_group(uint8_t last) {
  return {{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xFF, 0xFF, 224, 0, 0, last}};
}

constexpr IpAddress v6_group(uint8_t last) {
  return {{0xFF, 2, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, last}};
}

// The newer versions write a large maximum response time as a floating-point number.
uint32_t decode_wait(uint32_t code, int mantissa_bits) {
  if (code >> (mantissa_bits + 3) == 0) return code;
  const uint32_t one = 1U << mantissa_bits;
  return ((code & (one - 1)) | one) << (((code >> mantissa_bits) & 7) + 3);
}

bool is_interface_local(const IpAddress& group) {
  return !group.is_v4() && (group.bytes[1] & 15) <= 1;
}

}  // namespace

constexpr GroupReporter::Dialect GroupReporter::kIgmp{
    kProtocolIgmp, 4, 0, 0x22, 0x16, 0x17, v4_group(1), v4_group(2), v4_group(22)};
constexpr GroupReporter::Dialect GroupReporter::kMld{
    kProtocolIcmp6, 16, 4, 143, 131, 132, v6_group(1), v6_group(2), v6_group(22)};

GroupReporter::GroupReporter(const Dialect& dialect, const HostNetwork& network, Sender& sender,
                             Counters& counters)
    : dialect_(dialect),
      network_(network),
      sender_(sender),
      counters_(counters),
      random_(std::bit_cast<uint64_t>(network.status().mac.eui64())) {}

void GroupReporter::join(const IpAddress& group, Time now) {
  if (group == dialect_.all_hosts || is_interface_local(group)) return;
  if (++groups_[group] == 1) report_change(group, Record::joined, now);
}

void GroupReporter::leave(const IpAddress& group, Time now) {
  const auto found = groups_.find(group);
  if (found == groups_.end() || --found->second > 0) return;
  groups_.erase(found);
  queried_.erase(group);
  report_change(group, Record::left, now);
}

void GroupReporter::rejoin_all(Time now) {
  for (const auto& item : groups_) report_change(item.first, Record::joined, now);
}

void GroupReporter::report_change(const IpAddress& group, Record record, Time now) {
  try {
    unsent_[group] = repeats_[group] = record;
  } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch)
    // The next query is answered in full.
  }
  if (repeat_time_ == kNever)
    repeat_time_ = now + (kRepeatWithin + random_below(kRepeatWithin)) / 2;
}

bool GroupReporter::take_query(const Datagram& query, Time now) {
  const Bytes message = query.message;
  const size_t old_size = sizeof(MessageHeader) + dialect_.gap + dialect_.address_size;
  const bool is_old = message.size() == old_size;
  if (!is_old && message.size() < old_size + 4) return false;

  const uint8_t* named = &message[old_size - dialect_.address_size];
  IpAddress group;
  Duration wait;
  if (dialect_.protocol == kProtocolIgmp) {
    group = IpAddress::from_v4(load<Ipv4Bytes>(named));
    wait = milliseconds(100) * (is_old ? message[1] : decode_wait(message[1], 4));
    if (is_old && message[1] == 0) {
      oldest_querier_until_ = now + kOldQuerierPresent;
      wait = seconds(10);
    }
  } else {
    if (!is_link_local(query.source) || query.hop_limit != 1) return false;
    group = load<IpAddress>(named);
    const uint16_t code = load<Be16>(&message[sizeof(MessageHeader)]);
    wait = milliseconds(is_old ? code : decode_wait(code, 12));
  }
  if (!group.is_unspecified() && !group.is_multicast()) return false;
  if (is_old) old_querier_until_ = now + kOldQuerierPresent;
  schedule_answer(group, wait, now);
  return true;
}

// One timer serves all queries: an answer may come early, but never late. We take every source of
// a group, so a query that names sources gets the same answer.
void GroupReporter::schedule_answer(const IpAddress& group, Duration longest_wait, Time now) {
  if (group.is_unspecified()) {
    all_queried_ = true;
  } else if (groups_.contains(group)) {
    try {
      queried_.insert(group);
    } catch (const std::bad_alloc&) {
      all_queried_ = true;
    }
  } else {
    return;
  }
  answer_time_ = std::min(answer_time_, now + random_below(longest_wait));
}

void GroupReporter::run_timers(Time now) {
  if (now >= repeat_time_) {
    unsent_.merge(std::exchange(repeats_, {}));
    repeat_time_ = kNever;
  }
  if (now >= answer_time_) {
    for (const IpAddress& group : queried_) unsent_.emplace(group, Record::member);
    if (all_queried_) {
      for (const auto& item : groups_) unsent_.emplace(item.first, Record::member);
    }
    queried_.clear();
    all_queried_ = false;
    answer_time_ = kNever;
  }
  speaks_oldest_ = now < oldest_querier_until_;
  while (!unsent_.empty() && sender_.has_room()) {
    now < old_querier_until_ ? send_old_report() : send_report();
  }
}

Time GroupReporter::deadline() const {
  return unsent_.empty() ? std::min(repeat_time_, answer_time_) : Time();
}

void GroupReporter::send_report() {
  std::array<uint8_t, kLargestReport> records{};
  const size_t room = std::min<size_t>(network_.status().mtu, records.size()) -
                      Sender::kLongestHeaders - kShortestMessage;
  const size_t record_size = 4 + dialect_.address_size;
  const size_t count = std::min(unsent_.size(), room / record_size);
  for (size_t i = 0; i < count; ++i) {
    const auto item = unsent_.extract(unsent_.begin());
    records[i * record_size] = static_cast<uint8_t>(item.mapped());
    std::ranges::copy(on_wire(item.key()), &records[i * record_size + 4]);
  }
  const Be32 reserved_and_count = static_cast<uint32_t>(count);
  send(dialect_.report_routers, dialect_.report,
       {bytes_of(reserved_and_count), Bytes(records).first(count * record_size)});
}

void GroupReporter::send_old_report() {
  constexpr std::array<uint8_t, 4> kZeros{};
  const auto item = unsent_.extract(unsent_.begin());
  const IpAddress& group = item.key();
  const std::initializer_list<Bytes> body = {Bytes(kZeros).first(dialect_.gap), on_wire(group)};
  if (item.mapped() != Record::left) {
    send(group, speaks_oldest_ ? kIgmpV1Report : dialect_.old_report, body);
  } else if (!speaks_oldest_) {
    send(dialect_.all_routers, dialect_.old_leave, body);
  }
}

void GroupReporter::send(const IpAddress& destination, uint8_t type,
                         std::initializer_list<Bytes> body) {
  const AddressTable& own = network_.addresses();
  const IpAddress source = destination.is_v4()
                               ? own.routable_like(destination).value_or(IpAddress::from_v4({}))
                               : own.link_local();
  const Envelope envelope{destination.multicast_mac(), source, destination, dialect_.protocol, 1};
  if (sender_.send(envelope, {type}, body)) ++counters_.group_reports;
}

Bytes GroupReporter::on_wire(const IpAddress& group) const {
  return Bytes(group.bytes).last(dialect_.address_size);
}

Duration GroupReporter::random_below(Duration limit) {
  constexpr uint32_t kSteps = 1024;
  return limit * random_.below(kSteps) / kSteps;
}

}  // namespace uroce::pmd
