// The frames in test/captures.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

namespace uroce::test {

using Frame = std::vector<uint8_t>;

struct CapturedFrame {
  std::string file;
  Frame bytes;
  /// What tshark reads in it, by field name.
  std::map<std::string, std::string> fields;
};

const std::vector<CapturedFrame>& captured_frames();

}  // namespace uroce::test
