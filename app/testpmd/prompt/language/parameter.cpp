#include "app/testpmd/prompt/language/parameter.h"

#include <algorithm>

#include <charconv>
#include <cmath>

#include "app/testpmd/base/address.h"

namespace uroce::testpmd::prompt {
namespace {

uint64_t parse_choice(const Parameter& parameter, std::string_view word) {
  const bool is_number = parameter.most != 0 && word.find_first_of("0123456789") == 0;
  return is_number ? parse_sum(word, parameter.most) : app::parse_choice(word, parameter.choices);
}

std::vector<uint8_t> parse_bytes(std::string_view word) {
  std::string spaced = lower_case(word);
  std::ranges::replace_if(spaced, [](char letter) { return letter == ':' || letter == ','; }, ' ');
  std::string digits;
  bool good = true;
  for (const std::string& group : split_words(spaced)) {
    digits += group.substr(group.starts_with("0x") ? 2 : 0);
    good = good && group.size() % 2 == 0;
  }
  std::vector<uint8_t> bytes(digits.size() / 2);
  good = good && !digits.empty();
  for (size_t i = 0; good && i < bytes.size(); ++i) {
    const char* pair = &digits[2 * i];
    good = std::from_chars(pair, pair + 2, bytes[i], 16).ptr == pair + 2;
  }
  if (!good)
    refuse(EINVAL, quote(word), " is not pairs of hexadecimal digits, like 00ff17 or 00 ff 17");
  return bytes;
}

void set_address(Argument& argument, const auto& address) {
  argument.text = to_string(address);
  argument.bytes.assign(address.bytes.begin(), address.bytes.end());
}

MacAddress parse_mac(std::string_view word) {
  if (const auto mac = MacAddress::parse(word)) return *mac;
  refuse(EINVAL, quote(word), " is not an address like 02:00:00:00:00:01");
}

uint64_t parse_product(std::string_view word, uint64_t most) {
  uint64_t product = 1;
  for (std::string_view rest = word;;) {
    const size_t star = rest.find('*');
    if (__builtin_mul_overflow(product, app::parse_size(rest.substr(0, star), 0, most), &product) ||
        product > most) {
      refuse(EINVAL, quote(word), " is over ", most);
    }
    if (star == std::string_view::npos) return product;
    rest.remove_prefix(star + 1);
  }
}

void parse_item(Argument& argument, std::string_view word) {
  const Parameter& parameter = argument.parameter;
  argument.text = word;
  switch (parameter.kind) {
    case Kind::kNumber:
      argument.numbers.push_back(parse_sum(word, parameter.most));
      break;
    case Kind::kChoice:
      argument.numbers.push_back(parse_choice(parameter, word));
      break;
    case Kind::kReal:
      argument.numbers.push_back(parse_millionths(word));
      break;
    case Kind::kTime:
      argument.numbers.push_back(app::parse_duration(word, 0).count());
      break;
    case Kind::kProbability:
      argument.probability = app::parse_probability(word);
      break;
    case Kind::kAddress:
      set_address(argument, parse_ip(word));
      break;
    case Kind::kMac:
      set_address(argument, parse_mac(word));
      break;
    case Kind::kBytes:
      argument.bytes = parse_bytes(word);
      break;
    case Kind::kKeyword:
      argument.text = keyword(word);
      break;
    case Kind::kName:
      argument.text = checked_name(word);
      break;
    default:
      break;
  }
}

}  // namespace

bool holds(uint64_t left, Relation relation, uint64_t right) {
  const std::array outcomes{left == right, left != right,  (left < right),
                            left <= right, (left > right), left >= right};
  return outcomes.at(static_cast<size_t>(relation));
}

uint64_t parse_millionths(std::string_view word) {
  constexpr double kMost = 1e12;
  double number = NAN;
  const bool whole = std::from_chars(word.begin(), word.end(), number).ptr == word.end();
  if (whole && number >= 0 && number <= kMost) return std::llround(number * 1e6);
  refuse(EINVAL, quote(word), " is not a number like 2 or 0.25");
}

uint64_t parse_sum(std::string_view word, uint64_t most) {
  const bool wraps = most >= kMask24 && (most & (most + 1)) == 0;
  uint64_t sum = 0;
  bool adding = true;
  for (std::string_view rest = word;;) {
    // A leading sign stays with its term, which is then refused by name.
    const size_t sign = rest.find_first_of("+-", 1);
    const uint64_t term = parse_product(rest.substr(0, sign), most);
    sum = adding ? sum + term : sum - term;
    if (sign == std::string_view::npos) break;
    adding = rest[sign] == '+';
    rest.remove_prefix(sign + 1);
  }
  if (!wraps && sum > most) refuse(EINVAL, quote(word), " is not from 0 to ", most);
  return wraps ? sum & most : sum;
}

Argument parse_argument(const Parameter& parameter, std::string_view word) {
  Argument argument{.parameter = parameter};
  // A comma in a text is part of it.
  const bool splits = parameter.list && parameter.kind != Kind::kText;
  for (const std::string_view item : splits ? app::split_list(word) : std::vector{word}) {
    parse_item(argument, item);
    argument.items.push_back(argument.text);
  }
  if (argument.items.size() > 1) argument.text = join(argument.items, ",");
  return argument;
}

}  // namespace uroce::testpmd::prompt
