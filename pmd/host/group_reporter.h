// Tells switches and routers which groups we are in, by IGMPv3 (RFC 3376) or MLDv2 (RFC 3810), or
// by an older version while the querier speaks that.
#pragma once

#include <map>
#include <set>

#include "pmd/host/datagram.h"
#include "roce/base/random.h"

namespace uroce::pmd {

/// Serves one address family.
class GroupReporter {
 public:
  struct Dialect;
  static const Dialect kIgmp;
  static const Dialect kMld;

  GroupReporter(const Dialect& dialect, const HostNetwork& network, Sender& sender,
                Counters& counters);

  /// Joins are counted: each needs a leave.
  void join(const IpAddress& group, Time now);
  void leave(const IpAddress& group, Time now);
  /// For a link that has come up, perhaps on another switch.
  void rejoin_all(Time now);

  /// Returns whether the query is well formed.
  bool take_query(const Datagram& query, Time now);

  void run_timers(Time now);
  [[nodiscard]] Time deadline() const;

 private:
  /// The record types of a report, none of which has sources here.
  enum class Record : uint8_t { member = 2, left = 3, joined = 4 };
  using Records = std::map<IpAddress, Record>;

  void report_change(const IpAddress& group, Record record, Time now);
  void schedule_answer(const IpAddress& group, Duration longest_wait, Time now);
  void send_report();
  void send_old_report();
  void send(const IpAddress& destination, uint8_t type, std::initializer_list<Bytes> body);
  [[nodiscard]] Bytes on_wire(const IpAddress& group) const;
  Duration random_below(Duration limit);

  const Dialect& dialect_;
  const HostNetwork& network_;
  Sender& sender_;
  Counters& counters_;
  Random random_;
  std::map<IpAddress, uint32_t> groups_;

  /// Records that wait for room in the outgoing queue.
  Records unsent_;
  /// Each change is sent a second time, in case the first is lost.
  Records repeats_;
  Time repeat_time_ = kNever;

  std::set<IpAddress> queried_;
  bool all_queried_ = false;
  Time answer_time_ = kNever;

  /// Until these times, a querier of IGMPv2 or MLDv1, or of IGMPv1, is taken to be present.
  Time old_querier_until_;
  Time oldest_querier_until_;
  bool speaks_oldest_ = false;
};

}  // namespace uroce::pmd
