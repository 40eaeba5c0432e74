#include "test/unit/wire/captures.h"

#include <pcap/pcap.h>

#include <array>
#include <fstream>
#include <memory>
#include <sstream>

#include "test/support/check.h"

namespace uroce::test {
namespace {

std::vector<CapturedFrame> read_captures(const std::string& folder) {
  std::vector<CapturedFrame> frames;
  std::unique_ptr<pcap_t, void (*)(pcap_t*)> capture(nullptr, pcap_close);
  std::ifstream decoded(folder + "/fields.txt");
  for (std::string line; std::getline(decoded, line);) {
    CapturedFrame frame;
    std::istringstream words(line);
    words >> frame.file;
    for (std::string name; std::getline(words >> std::ws, name, '=');) words >> frame.fields[name];

    if (frames.empty() || frames.back().file != frame.file) {
      std::array<char, PCAP_ERRBUF_SIZE> error{};
      capture.reset(pcap_open_offline(text(folder, "/", frame.file).c_str(), error.data()));
      if (!capture) fail(error.data());
    }
    pcap_pkthdr header{};
    const uint8_t* bytes = pcap_next(capture.get(), &header);
    CHECK(bytes != nullptr);
    frame.bytes.assign(bytes, bytes + header.caplen);
    frames.push_back(std::move(frame));
  }
  CHECK_EQ(frames.size(), 170);
  return frames;
}

}  // namespace

const std::vector<CapturedFrame>& captured_frames() {
  static const std::vector<CapturedFrame> frames = read_captures(UROCE_CAPTURES);
  return frames;
}

}  // namespace uroce::test
