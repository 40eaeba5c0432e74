// What a run of the program cannot show.
#include <algorithm>

#include "app/common/eal_arguments.h"
#include "app/testpmd/control/message.h"
#include "app/testpmd/report/histogram.h"
#include "test/support/check.h"
#include "test/support/cpus.h"

namespace uroce::testpmd {
namespace {

bool gets(std::vector<std::string> words, std::string_view added) {
  return std::ranges::count(app::EalArguments(std::move(words)).completed(1), added) == 1;
}

bool is_refused(std::string_view bytes) {
  try {
    decode(bytes);
    return false;
  } catch (const Error& error) {
    return error.code() == EPROTO;
  }
}

TEST(pci_is_probed_only_when_a_pci_device_is_named) {
  CHECK(gets({}, "--no-pci"));
  CHECK(gets({"--no-pci"}, "--no-pci"));
  CHECK(gets({"--vdev=net_memif0", "--in-memory"}, "--no-pci"));
  CHECK(gets({"-b", "0000:03:00.0"}, "--no-pci"));
  CHECK(gets({"-a", "auxiliary:mlx5_core.sf.2"}, "--no-pci"));
  CHECK(!gets({"-a", "03:00.0,rx_vec_en=1"}, "--no-pci"));
  CHECK(!gets({"-a0000:03:00.0"}, "--no-pci"));
  CHECK(!gets({"--allow=pci:0000:03:00.0"}, "--no-pci"));
}

TEST(huge_pages_are_used_only_when_asked_for) {
  CHECK(gets({"--vdev=net_memif0", "-m", "64"}, "--no-huge"));
  CHECK(!gets({"--huge-dir=/mnt/huge"}, "--no-huge"));
  CHECK(!gets({"-a", "03:00.0"}, "--no-huge"));
}

TEST(the_option_names_of_dpdk_25_11_count_too) {
  CHECK(!gets({"--numa-limit=1024"}, "--no-huge"));
  CHECK(gets({}, "-m"));
  CHECK(!gets({"--memory-size=64"}, "-m"));
  CHECK(!app::EalArguments({"--coremask=1"}).completed(1).front().starts_with("--lcores"));
}

TEST(default_lcores_leave_the_number_of_dumpcaps_lcore_free) {
  for (const int cpu : test::allowed_cpus()) {
    const test::PinnedTo pinned(cpu);
    CHECK(gets({}, text("--lcores=", cpu == 1 ? 2 : 1, "@(", cpu, ")")));
  }
}

TEST(percentiles_are_within_one_percent) {
  for (const int64_t unit : {1, 37, 1'000'003}) {
    const test::Note note("unit ", unit);
    Histogram histogram;
    for (int64_t rank = 1000; rank > 0; --rank) histogram.record(Interval(rank * unit));
    CHECK_EQ(histogram.quantile(0), Interval(unit));
    CHECK_EQ(histogram.quantile(1), Interval(1000 * unit));
    for (int64_t rank = 1; rank <= 1000; ++rank) {
      const Interval found = histogram.quantile((static_cast<double>(rank) - 0.5) / 1000);
      CHECK(std::abs(found.count() - rank * unit) * 100 <= rank * unit);
    }
  }
}

TEST(a_control_message_of_the_wrong_length_is_refused) {
  const std::string bytes = encode({.ids = {.qps = {17, 18}}, .reason = "a \"word\"\n"});
  CHECK(decode(bytes).ids.qps == std::vector<uint32_t>{17, 18});
  CHECK_EQ(decode(bytes).reason, "a \"word\"\n");
  for (size_t size = 0; size < bytes.size(); ++size) CHECK(is_refused(bytes.substr(0, size)));
  CHECK(is_refused(bytes + "0"));
}

TEST(a_control_message_with_a_field_out_of_range_is_refused) {
  const std::string bytes = encode({.plan = {.retry = 111}});
  for (const char* value : {"256", "-1", "1.5", "null", "[]"}) {
    const test::Note note(value);
    CHECK(is_refused(std::string(bytes).replace(bytes.find("111"), 3, value)));
  }
  CHECK(is_refused(std::string(kLargestEncoding, '[')));
}

TEST(the_largest_control_message_fits_a_receive) {
  const Message largest{.ids = {.qps = std::vector<uint32_t>(kMostQps, kMask24)},
                        .reason = std::string(kLongestReason, '\1')};
  CHECK(encode(largest).size() <= kLargestEncoding);
}

TEST(sizes_may_have_fractions_blanks_and_ranges) {
  using Sizes = std::vector<uint32_t>;
  CHECK(app::parse_sizes("1.5k, 0.25M,64 KiB", 0, UINT32_MAX) == Sizes{1536, 262144, 65536});
  CHECK(app::parse_sizes("64..256,1k-3k", 0, UINT32_MAX) == Sizes{64, 128, 256, 1024, 2048, 3072});
  CHECK(app::parse_sizes("0..2", 0, UINT32_MAX) == Sizes{0, 1, 2});
  CHECK(app::parse_sizes("2g..4294967295", 0, UINT32_MAX) == Sizes{1U << 31, UINT32_MAX});
  CHECK(app::parse_sizes("64,512", 0, UINT32_MAX) == Sizes{64, 512});
  CHECK(app::parse_sizes("64,128,192,256", 0, UINT32_MAX) == Sizes{64, 128, 192, 256});
  CHECK(app::parse_sizes("100,200", 0, UINT32_MAX) == Sizes{100, 200});
  CHECK(app::parse_sizes("1, 500", 0, UINT32_MAX) == Sizes{1, 500});
}

TEST(rates_are_decimal_and_times_have_units) {
  for (const char* word : {"2.5Gbps", "2.5 Gb/s", "2500mbit/s"}) {
    const test::Note note(word);
    CHECK_EQ(app::parse_rate(word).per_second, 2.5e9);
    CHECK(app::parse_rate(word).counts_bits);
  }
  for (const char* word : {"1500/s", "1.5k/s", "1.5kmsg/s"}) {
    const test::Note note(word);
    CHECK_EQ(app::parse_rate(word).per_second, 1500);
    CHECK(!app::parse_rate(word).counts_bits);
  }
  CHECK_EQ(app::parse_duration("1.5h"), std::chrono::minutes(90));
  CHECK_EQ(app::parse_duration("2min"), std::chrono::seconds(120));
}

}  // namespace
}  // namespace uroce::testpmd
