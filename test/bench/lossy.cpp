// Recovery and congestion control on the simulated network. Prints one row for each line of its
// input, which is words of the form name=value; lossy.py and paths.py ask the questions.
#include <cmath>
#include <cstdio>
#include <iostream>
#include <map>
#include <sstream>

#include "roce/base/error.h"
#include "test/support/load.h"

namespace uroce::test {
namespace {

class Question {
 public:
  explicit Question(const std::string& line) {
    std::istringstream words(line);
    for (std::string word; words >> word;) {
      const size_t sign = word.find('=');
      values_[word.substr(0, sign)] = std::stod(word.substr(sign + 1));
    }
  }

  template <class T>
  void read(const std::string& name, T& field) {
    if (const auto entry = values_.extract(name)) field = static_cast<T>(entry.mapped());
  }
  void read(const std::string& name, Duration& field) {
    if (const auto entry = values_.extract(name))
      field = Duration(std::llround(entry.mapped() * 1e3));
  }
  template <class Enum>
    requires std::is_enum_v<Enum>
  void read(const std::string& name, Enum& field) {
    auto value = static_cast<int>(field);
    read(name, value);
    field = static_cast<Enum>(value);
  }

  void check_all_read() const {
    if (!values_.empty()) refuse(EINVAL, "unknown name: ", values_.begin()->first);
  }

 private:
  std::map<std::string, double> values_;
};

void answer(Question question) {
  Load load;
  uint32_t pings = 0;
  Bulk bulk = Bulk::none;
  question.read("opcode", load.opcode);
  question.read("mtu", load.mtu);
  question.read("message_size", load.message_size);
  question.read("depth", load.depth);
  question.read("round_trip_us", load.round_trip);
  question.read("loss", load.faults.loss);
  question.read("reordering", load.faults.reordering);
  question.read("lateness_us", load.faults.lateness);
  question.read("sender_flags", load.sender_flags);
  question.read("receiver_flags", load.receiver_flags);
  question.read("window", load.window);
  question.read("senders", load.senders);
  question.read("qps", load.qps);
  question.read("stagger_us", load.stagger);
  question.read("tcp_segment", load.tcp_segment);
  question.read("tcp_lead_us", load.tcp_lead);
  question.read("queue_bytes", load.queue_bytes);
  question.read("marking_bytes", load.marking_bytes);
  question.read("sender_megabits", load.sender_megabits);
  question.read("receiver_megabits", load.receiver_megabits);
  question.read("bottleneck_inside", load.is_bottleneck_inside);
  question.read("pause_us", load.pause);
  question.read("pause_period_us", load.pause_period);
  question.read("warm_up_us", load.warm_up);
  question.read("duration_us", load.duration);
  question.read("seed", load.seed);
  question.read("pings", pings);
  question.read("bulk", bulk);
  question.check_all_read();
  if (pings == 0) {
    const LoadResult result = run(load);
    std::printf(R"({"gbps": %.2f, "share": %.4f, "packets_per_delivery": %.3f, "fairness": %.3f, )"
                R"("failed_qps": %u, "tcp_share": %.4f})",
                result.gigabits_per_second, result.share, result.packets_per_delivery,
                result.fairness, result.failed_qps, result.tcp_share);
  } else if (load.pause != Duration{}) {
    std::printf(R"({"speed": %.3f})", speed_after_pauses(load));
  } else {
    const std::vector<Duration> times = send_latencies(load, pings, bulk);
    const std::chrono::duration<double> bound = std::max<Duration>(5 * load.round_trip, 100us);
    std::printf(R"({"p99_of_bound": %.3f, "p999_ns": %ld})", times[times.size() * 99 / 100] / bound,
                times[times.size() * 999 / 1000].count());
  }
  std::puts("");
  std::fflush(stdout);
}

}  // namespace

void fail(const std::string& message, const char* file, int line) {
  refuse(EIO, file, ":", line, ": ", message);
}

}  // namespace uroce::test

int main() try {
  for (std::string line; std::getline(std::cin, line);)
    uroce::test::answer(uroce::test::Question(line));
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
