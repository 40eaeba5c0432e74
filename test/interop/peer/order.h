// One line of the peer's input, such as "receive offset=0 length=64", and the answer to it.
#pragma once

#include <cstdint>
#include <map>
#include <sstream>
#include <string>

#include "roce/base/error.h"

namespace uroce::interop {

class Order {
 public:
  explicit Order(const std::string& line) {
    std::istringstream words(line);
    words >> name_;
    for (std::string word; words >> word;) {
      const size_t equals = word.find('=');
      if (equals == std::string::npos) refuse(EINVAL, word, " is not KEY=VALUE");
      values_[word.substr(0, equals)] = word.substr(equals + 1);
    }
  }

  [[nodiscard]] const std::string& name() const { return name_; }

  /// Null if the order lacks it.
  [[nodiscard]] const char* find(const std::string& key) const {
    const auto found = values_.find(key);
    return found == values_.end() ? nullptr : found->second.c_str();
  }

  [[nodiscard]] std::string word(const std::string& key) const {
    const char* value = find(key);
    if (!value) refuse(EINVAL, name_, " needs ", key);
    return value;
  }

  /// Zero if the order lacks it.
  template <class Number = uint32_t>
  [[nodiscard]] Number number(const std::string& key) const {
    const char* value = find(key);
    return static_cast<Number>(value ? std::stoull(value) : 0);
  }

  template <class Value>
  void answer(const char* key, const Value& value) {
    answer_ += text(" ", key, "=", value);
  }
  [[nodiscard]] const std::string& answer() const { return answer_; }

 private:
  std::string name_;
  std::map<std::string, std::string> values_;
  std::string answer_ = "ok";
};

}  // namespace uroce::interop
