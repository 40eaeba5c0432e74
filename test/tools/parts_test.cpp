// What a run of the program cannot show.
#include <algorithm>

#include "app/common/eal_arguments.h"
#include "app/testpmd/control/message.h"
#include "app/testpmd/report/histogram.h"
#include "test/support/check.h"

namespace uroce::testpmd {
namespace {

bool gets(std::vector<std::string> words, std::string_view added) {
  return std::ranges::count(app::EalArguments(std::move(words)).completed(1), added) == 1;
}

bool is_refused(Bytes bytes) {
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
  std::vector<uint8_t> bytes = encode(Offer{.ids = {.qps = {17, 18}}});
  CHECK(std::get<Offer>(decode(bytes)).ids.qps == std::vector<uint32_t>{17, 18});
  for (size_t size = 0; size < bytes.size(); ++size) CHECK(is_refused(Bytes(bytes).first(size)));
  bytes.push_back(0);
  CHECK(is_refused(bytes));
}

TEST(a_control_message_with_a_field_out_of_range_is_refused) {
  constexpr size_t kKind = 7;
  constexpr size_t kReliable = 23;
  for (const size_t low_byte : {kKind, kReliable}) {
    std::vector<uint8_t> bytes = encode(Offer{});
    bytes[low_byte] = 200;
    CHECK(is_refused(bytes));
  }
}

TEST(an_offer_of_the_most_qps_fits_a_receive) {
  CHECK(encode(Offer{.ids = {.qps = std::vector<uint32_t>(kMostQps)}}).size() <= kLargestEncoding);
}

}  // namespace
}  // namespace uroce::testpmd
