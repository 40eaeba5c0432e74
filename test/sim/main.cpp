// Runs the simulator over a range of seeds, and reports in TAP.
#include <getopt.h>
#include <unistd.h>

#include <charconv>
#include <csignal>

#include "test/sim/simulation.h"

// The fixture's checks end a seed here, where the unit tests would end a test.
void uroce::test::fail(const std::string& message, const char* file, int line) {
  throw std::runtime_error(text(file, ":", line, ": ", message));
}

namespace uroce::sim {
namespace {

constexpr const char* kUsage =
    "usage: test-sim [--first SEED] [--count N] [--trace] [--expect EVENT]...\n"
    "Runs N seeds (default 1) from SEED (default 1). --trace prints each frame and request.\n"
    "--expect fails the run unless a seed causes that event, as the closing counts name it.\n";
constexpr uint64_t kSeedsPerReport = 100;

struct Options {
  uint64_t first = 1;
  uint64_t count = 1;
  bool trace = false;
  std::vector<std::string> expected_events;
};

bool parse_number(std::string_view digits, uint64_t& number) {
  const auto [end, error] = std::from_chars(digits.begin(), digits.end(), number);
  return error == std::errc{} && end == digits.end();
}

std::optional<Options> parse_options(int argc, char** argv) {
  constexpr std::array<option, 5> kOptions{{{"first", required_argument, nullptr, 'f'},
                                            {"count", required_argument, nullptr, 'c'},
                                            {"expect", required_argument, nullptr, 'e'},
                                            {"trace", no_argument, nullptr, 't'}}};
  Options options;
  // NOLINTNEXTLINE(concurrency-mt-unsafe): there is one thread
  for (int found = 0; (found = getopt_long(argc, argv, "", kOptions.data(), nullptr)) != -1;) {
    if (found == 't') {
      options.trace = true;
    } else if (found == 'e') {
      options.expected_events.emplace_back(optarg);
    } else if (found == '?' ||
               !parse_number(optarg, found == 'f' ? options.first : options.count)) {
      return std::nullopt;
    }
  }
  return optind == argc && options.count > 0 ? std::optional(options) : std::nullopt;
}

std::array<char, 64> crash_note;
std::array<struct sigaction, NSIG> earlier_actions;

// The signal comes again on return, and then reaches the sanitizer or ends the program.
void name_the_seed(int signal) {
  [[maybe_unused]] const ssize_t written =
      write(STDERR_FILENO, crash_note.data(), std::strlen(crash_note.data()));
  sigaction(signal, &earlier_actions[signal], nullptr);
}

bool passes(uint64_t seed, Tally& tally, bool trace) {
  std::snprintf(crash_note.data(), crash_note.size(), "seed %s crashed\n", text(seed).c_str());
  Simulation simulation(seed, tally, trace);
  try {
    simulation.play();
    return true;
  } catch (const std::exception& failure) {
    std::fflush(stdout);
    std::fputs(text("seed ", seed, ": ", failure.what(), "\n  ", simulation.scenario().describe(),
                    "\n  see it with: test-sim --first ", seed, " --trace\n")
                   .c_str(),
               stderr);
    return false;
  }
}

int run(const Options& options) {
  for (const int signal : {SIGABRT, SIGSEGV}) {
    struct sigaction action{};
    action.sa_handler = name_the_seed;
    sigaction(signal, &action, &earlier_actions[signal]);
  }
  if (!options.trace) uroce_set_log([](void* /*argument*/, const char* /*line*/) {}, nullptr);

  Tally tally;
  uint64_t reports = 0;
  bool all_passed = true;
  for (uint64_t done = 0; done < options.count; done += kSeedsPerReport) {
    const uint64_t first = options.first + done;
    const uint64_t count = std::min(kSeedsPerReport, options.count - done);
    bool passed = true;
    for (uint64_t i = 0; i < count; ++i) passed &= passes(first + i, tally, options.trace);
    std::puts(
        text(passed ? "ok " : "not ok ", ++reports, " seeds ", first, " to ", first + count - 1)
            .c_str());
    std::fflush(stdout);
    all_passed &= passed;
  }
  for (const std::string& event : options.expected_events) {
    const bool happened = tally.contains(event);
    std::puts(text(happened ? "ok " : "not ok ", ++reports, " the seeds reach: ", event).c_str());
    all_passed &= happened;
  }
  for (const auto& [what, times] : tally) std::puts(text("# ", what, ": ", times).c_str());
  std::puts(text("1..", reports).c_str());
  return all_passed ? 0 : 1;
}

}  // namespace
}  // namespace uroce::sim

int main(int argc, char** argv) {
  const auto options = uroce::sim::parse_options(argc, argv);
  if (options) return uroce::sim::run(*options);
  std::fputs(uroce::sim::kUsage, stderr);
  return 2;
}
