#include "roce/wire/icrc.h"

#include <zlib.h>

#include <cstdio>
#include <deque>
#include <thread>

#include "roce/base/random.h"
#include "test/unit/wire/guarded.h"

namespace uroce::wire {
namespace {

size_t count_intact(const Kernel& kernel, std::span<const Unchecked> packets) {
  const Unchecked* first = packets.data();
  return kernel.skip_intact(first, first + packets.size(), sizeof(Unchecked)) - first;
}

using Octets = std::vector<uint8_t>;

constexpr size_t kLongest = 4240;
constexpr size_t kAlignments = 64;

struct Family {
  uint8_t version;
  /// IP, UDP and BTH.
  size_t shortest;
};
constexpr std::array<Family, 2> kFamilies = {{{4, 40}, {6, 60}}};

Octets random_packet(Family family, size_t size) {
  Random random(size);
  Octets packet(size);
  for (uint8_t& byte : packet) byte = static_cast<uint8_t>(random.next());
  packet[0] = family.version << 4 | (packet[0] & 0x0F);
  return packet;
}

/// The standard's definition, word for word, on zlib's CRC.
uint32_t reference_icrc(Bytes packet) {
  Octets input(8 + packet.size(), 0xFF);
  uint8_t* ip = &input[8];
  std::ranges::copy(packet, ip);
  if (ip[0] >> 4 == 4) {
    for (const int at : {1, 8, 10, 11, 26, 27, 32}) ip[at] = 0xFF;
  } else {
    ip[0] |= 0x0F;
    for (const int at : {1, 2, 3, 7, 46, 47, 52}) ip[at] = 0xFF;
  }
  return crc32(0, input.data(), input.size());
}

Octets reference_sealed(Octets packet) {
  while (packet.size() % 4 != 0) packet.push_back(0);
  const uint32_t crc = reference_icrc(packet);
  for (const int shift : {0, 8, 16, 24}) packet.push_back(crc >> shift);
  return packet;
}

/// One packet, and what sealing must make of it.
struct Sample {
  Sample(Family family, size_t size) : plain(random_packet(family, size)) {}

  /// What a reused buffer holds once the headers are written: every other byte is wrong.
  [[nodiscard]] Octets headers_over_rubbish(size_t header_size) const {
    Octets buffer = sealed;
    for (uint8_t& byte : MutableBytes(buffer).subspan(header_size)) byte = ~byte;
    return buffer;
  }
  [[nodiscard]] Bytes payload(size_t header_size) const {
    return Bytes(plain).subspan(header_size);
  }
  [[nodiscard]] bool is_sealed_in(Bytes buffer) const {
    return std::memcmp(buffer.data(), sealed.data(), sealed.size()) == 0;
  }

  Octets plain;
  uint32_t crc = reference_icrc(plain);
  Octets sealed = reference_sealed(plain);
};

template <class Body>
void for_each_sample_and_kernel(size_t longest, Body body) {
  const std::vector<Kernel> kernels = usable_kernels();
  for (const Family family : kFamilies) {
    for (size_t size = family.shortest; size <= longest; ++size) {
      const Sample sample(family, size);
      for (const Kernel& kernel : kernels) {
        const test::Note note(kernel.name, ", IPv", family.version, ", ", size, " bytes");
        body(kernel, sample, family.shortest);
      }
    }
  }
}

}  // namespace

TEST(kernels_are_listed) {
  std::printf("# kernels:");
  for (const Kernel& kernel : usable_kernels()) std::printf(" %s", kernel.name);
  std::printf("\n");
  CHECK_EQ(std::string_view(usable_kernels().back().name), "isa-l");
}

TEST(kernels_match_zlib_at_every_length_and_alignment) {
  test::Guarded memory;
  for_each_sample_and_kernel(kLongest, [&](auto& kernel, const Sample& sample, size_t) {
    for (size_t gap = 0; gap < kAlignments; ++gap) {
      CHECK_EQ(kernel.icrc(memory.at_start(sample.plain, gap)), sample.crc);
    }
  });
}

TEST(kernels_copy_and_seal_at_every_length_and_alignment) {
  test::Guarded source;
  test::Guarded target;
  for_each_sample_and_kernel(kLongest, [&](auto& kernel, const Sample& sample, size_t headers) {
    const Octets before = sample.headers_over_rubbish(headers);
    for (size_t gap = 0; gap < kAlignments; ++gap) {
      // The two alignments meet in another pairing at each length.
      const size_t source_gap = (gap + sample.plain.size()) % kAlignments;
      const MutableBytes packet = target.at_start(before, gap);
      kernel.copy_and_seal(packet.data(), headers,
                           source.at_start(sample.payload(headers), source_gap));
      CHECK(sample.is_sealed_in(packet));
    }
  });
}

TEST(kernels_seal_and_check_several_packets_at_once) {
  for_each_sample_and_kernel(1100, [](auto& kernel, const Sample& sample, size_t headers) {
    std::array<Octets, 3> packets;
    std::vector<Unsealed> jobs;
    std::vector<Unchecked> sealed;
    const Bytes payload = sample.payload(headers);
    const size_t size = sample.plain.size() + pad_for(sample.plain.size()) + kIcrcSize;
    for (Octets& packet : packets) {
      packet = sample.headers_over_rubbish(headers);
      jobs.push_back({packet.data(), payload.data(), static_cast<uint32_t>(headers),
                      static_cast<uint32_t>(payload.size())});
      sealed.push_back({packet.data(), size});
    }
    CHECK(kernel.copy_and_seal_all(jobs.data(), jobs.data() + jobs.size()));
    for (const Octets& packet : packets) CHECK(sample.is_sealed_in(packet));
    CHECK_EQ(count_intact(kernel, sealed), 3);
    packets[1][size - 1] ^= 1;
    CHECK_EQ(count_intact(kernel, sealed), 1);
  });
}

TEST(kernels_seal_and_check_a_burst_of_mixed_sizes) {
  const std::array<size_t, 7> sizes = {44, 120, 1064, 41, 300, 128, 60};
  for (const Kernel& kernel : usable_kernels()) {
    const test::Note note(kernel.name);
    std::deque<Sample> samples;
    std::deque<Octets> packets;
    std::vector<Unsealed> jobs;
    std::vector<Unchecked> sealed;
    for (const size_t size : sizes) {
      const Bytes payload = samples.emplace_back(kFamilies[0], size).payload(40);
      Octets& packet = packets.emplace_back(samples.back().headers_over_rubbish(40));
      jobs.push_back({packet.data(), payload.data(), 40, static_cast<uint32_t>(payload.size())});
      sealed.push_back({packet.data(), packet.size()});
    }
    CHECK(kernel.copy_and_seal_all(jobs.data(), jobs.data() + jobs.size()));
    CHECK_EQ(count_intact(kernel, sealed), sizes.size());
    for (size_t i = sizes.size(); i-- > 0;) {
      CHECK(samples[i].is_sealed_in(packets[i]));
      packets[i][39] ^= 1;
      CHECK_EQ(count_intact(kernel, sealed), i);
    }
  }
}

// Another process may change the version after the packet was parsed.
TEST(a_packet_too_short_for_its_ip_version_is_checked_within_its_size) {
  test::Guarded memory;
  Octets packet = Sample(kFamilies[0], 40).sealed;
  packet[0] = 0x60;
  for (const Kernel& kernel : usable_kernels()) {
    const Unchecked last{memory.at_end(packet).data(), packet.size()};
    CHECK_EQ(count_intact(kernel, {&last, 1}), 0);
  }
}

TEST(kernels_seal_wherever_the_headers_end) {
  for_each_sample_and_kernel(700, [](auto& kernel, const Sample& sample, size_t shortest) {
    for (size_t headers = shortest; headers <= sample.plain.size(); ++headers) {
      if (headers > 140 && headers + 4 < sample.plain.size()) continue;
      Octets packet = sample.headers_over_rubbish(headers);
      kernel.copy_and_seal(packet.data(), headers, sample.payload(headers));
      CHECK(sample.is_sealed_in(packet));
    }
  });
}

TEST(kernels_stay_between_guard_pages) {
  test::Guarded source;
  test::Guarded target;
  for_each_sample_and_kernel(1200, [&](auto& kernel, const Sample& sample, size_t headers) {
    CHECK_EQ(kernel.icrc(source.at_start(sample.plain)), sample.crc);
    CHECK_EQ(kernel.icrc(source.at_end(sample.plain)), sample.crc);

    const Octets before = sample.headers_over_rubbish(headers);
    MutableBytes packet = target.at_start(before);
    kernel.copy_and_seal(packet.data(), headers, source.at_start(sample.payload(headers)));
    CHECK(sample.is_sealed_in(packet));
    packet = target.at_end(before);
    kernel.copy_and_seal(packet.data(), headers, source.at_end(sample.payload(headers)));
    CHECK(sample.is_sealed_in(packet));
  });
}

TEST(the_chosen_kernel_seals_and_verifies) {
  for (const Family family : kFamilies) {
    for (const size_t payload_size : {0, 1, 2, 3, 64, 1025, 4096, 9000}) {
      const Sample sample(family, family.shortest + payload_size);
      CHECK_EQ(icrc(sample.plain), sample.crc);

      Octets packet = sample.headers_over_rubbish(sample.plain.size());
      seal(packet.data(), sample.plain.size());
      CHECK(sample.is_sealed_in(packet));
      packet = sample.headers_over_rubbish(family.shortest);
      copy_and_seal(packet.data(), family.shortest, sample.payload(family.shortest));
      CHECK(sample.is_sealed_in(packet));

      CHECK(icrc_matches(packet));
      packet.back() ^= 0x80;
      CHECK(!icrc_matches(packet));
    }
  }
}

// The race is the point: a READ's memory may change while its response is built.
TEST(the_icrc_fits_a_copy_of_changing_memory) {
  constexpr size_t kHeaders = 40;
  constexpr size_t kPayloadSize = 364;
  Octets payload(kPayloadSize);
  Octets packet = random_packet(kFamilies[0], kHeaders + kPayloadSize + kIcrcSize);
  const std::jthread writer([&payload](const std::stop_token& stop) {
    for (uint8_t value = 0; !stop.stop_requested(); ++value) std::ranges::fill(payload, value);
  });
  for (const Kernel& kernel : usable_kernels()) {
    const test::Note note(kernel.name);
    for (int round = 0; round < 50'000; ++round) {
      kernel.copy_and_seal(packet.data(), kHeaders, payload);
      CHECK(icrc_matches(packet));
    }
  }
}

}  // namespace uroce::wire
