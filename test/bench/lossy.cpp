// Recovery and congestion control on the simulated network. Prints one row for each line of its
// input, which is words of the form name=value; lossy.py asks the questions.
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
  void read(const std::string& name, ibv_wr_opcode& field) { read_enum(name, field); }
  void read(const std::string& name, ibv_mtu& field) { read_enum(name, field); }

  void check_all_read() const {
    if (!values_.empty()) refuse(EINVAL, "unknown name: ", values_.begin()->first);
  }

 private:
  template <class Enum>
  void read_enum(const std::string& name, Enum& field) {
    int value = field;
    read(name, value);
    field = static_cast<Enum>(value);
  }

  std::map<std::string, double> values_;
};

void answer(Question question) {
  Load load;
  uint32_t pings = 0;
  question.read("opcode", load.opcode);
  question.read("mtu", load.mtu);
  question.read("round_trip_us", load.round_trip);
  question.read("loss", load.faults.loss);
  question.read("reordering", load.faults.reordering);
  question.read("lateness_us", load.faults.lateness);
  question.read("sender_flags", load.sender_flags);
  question.read("receiver_flags", load.receiver_flags);
  question.read("window", load.window);
  question.read("senders", load.senders);
  question.read("qps", load.qps);
  question.read("queue_bytes", load.queue_bytes);
  question.read("marking_bytes", load.marking_bytes);
  question.read("receiver_megabits", load.receiver_megabits);
  question.read("warm_up_us", load.warm_up);
  question.read("duration_us", load.duration);
  question.read("seed", load.seed);
  question.read("pings", pings);
  question.check_all_read();
  if (pings != 0) {
    const std::vector<Duration> times = send_latencies(load, pings);
    std::printf("{\"p50_ns\": %ld, \"p999_ns\": %ld}\n", times[times.size() / 2].count(),
                times[times.size() * 999 / 1000].count());
  } else {
    const LoadResult result = run(load);
    std::printf(
        "{\"gbps\": %.2f, \"packets_per_delivery\": %.3f, \"fairness\": %.3f, \"failed_qps\": "
        "%u}\n",
        result.gigabits_per_second, result.packets_per_delivery, result.fairness,
        result.failed_qps);
  }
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
