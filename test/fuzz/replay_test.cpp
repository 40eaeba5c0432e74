// Each fuzz target on the start of its seeded corpus, and on each input that once made it fail.
#include <filesystem>
#include <fstream>

#include "test/fuzz/target.h"
#include "test/support/check.h"

namespace uroce::fuzz {
namespace {

void replay(const std::string& name, uint64_t seeds) {
  silence_log();
  const Target& target = targets().at(name);
  for (uint64_t number = 0; number < seeds; ++number) {
    const test::Note note("seed-", number);
    target.run(Input(target.seed(number)));
  }
  for (const auto& entry : std::filesystem::directory_iterator(UROCE_FINDS)) {
    if (!entry.path().filename().native().starts_with(name + "-")) continue;
    const test::Note note(entry.path().native());
    std::ifstream file(entry.path(), std::ios::binary);
    target.run(Input(std::vector<uint8_t>(std::istreambuf_iterator<char>(file), {})));
  }
}

TEST(forged_frames_harm_no_qp_or_memory) { replay("frames", 300); }
TEST(forged_cm_messages_leave_nothing_behind) { replay("cm", 150); }
TEST(forged_reports_neither_corrupt_nor_stall_a_connection) { replay("sack", 100); }
TEST(the_ip_host_takes_any_frame) { replay("host", 300); }
TEST(a_rogue_process_harms_neither_daemon_nor_client) { replay("shared", 50); }
TEST(any_script_makes_calls_or_errors) { replay("prompt", 300); }

}  // namespace
}  // namespace uroce::fuzz
