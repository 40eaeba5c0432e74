// The fields of a thing, written down once for both `show` and `expect`.
#pragma once

#include "app/testpmd/prompt/language/parameter.h"

namespace uroce::testpmd::prompt {

/// A function lists every field that such a thing can have, and uses when() rather than `if` for
/// those that this one lacks. So its listing of a blank thing has all the conditions.
class Listing {
 public:
  /// Whether the thing has the fields that follow.
  Listing& when(bool present) {
    present_ = present;
    return *this;
  }

  /// A number or a choice.
  Listing& add(const Parameter& field, uint64_t number) {
    if (declare(field)) record_.add_choice(field.name, number, field.choices);
    return *this;
  }
  Listing& add_hex(const Parameter& field, uint64_t number) {
    if (declare(field)) record_.add_hex(field.name, number);
    return *this;
  }
  Listing& add_real(const Parameter& field, double number, int decimals) {
    if (declare(field)) record_.add_real(field.name, number, decimals);
    return *this;
  }
  Listing& add_text(const Parameter& field, std::string_view words) {
    if (declare(field)) record_.add_text(field.name, words);
    return *this;
  }

  [[nodiscard]] Record record() const { return record_; }
  [[nodiscard]] Parameters conditions() const { return prompt::conditions(fields_); }

 private:
  bool declare(const Parameter& field) {
    fields_.push_back(field);
    return present_;
  }

  Parameters fields_;
  Record record_;
  bool present_ = true;
};

}  // namespace uroce::testpmd::prompt
