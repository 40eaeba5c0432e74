#include "app/testpmd/prompt/language/parameter.h"

#include <algorithm>

#include <charconv>

#include "roce/base/error.h"
#include "roce/wire/address.h"

namespace uroce::testpmd::prompt {
namespace {

std::string_view placeholder_of(Kind kind) {
  constexpr std::array<std::string_view, 12> kPlaceholders{
      "", "N", "", "TIME", "P", "ADDR", "MAC", "HEX", "WORD", "NAME", "TEXT", "TEXT..."};
  return kPlaceholders.at(static_cast<size_t>(kind));
}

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

template <class Address>
void parse_address(Argument& argument, std::string_view word, std::string_view example) {
  const std::optional<Address> address = Address::parse(word);
  if (!address) refuse(EINVAL, quote(word), " is not an address like ", example);
  argument.text = to_string(*address);
  argument.bytes.assign(address->bytes.begin(), address->bytes.end());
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

}  // namespace

Parameter flag(std::string_view name, std::string_view help) {
  return value(name, Kind::kFlag, help);
}

Parameter number(std::string_view name, std::string_view help, uint64_t most) {
  return {name, Kind::kNumber, placeholder_of(Kind::kNumber), help, most};
}

Parameter choice(std::string_view name, Choices choices, std::string_view help, uint64_t most) {
  return {name, Kind::kChoice, {}, help, most, choices};
}

Parameter value(std::string_view name, Kind kind, std::string_view help) {
  return {name, kind, placeholder_of(kind), help};
}

Parameter named(std::string_view name, std::string_view placeholder, std::string_view help) {
  return {name, Kind::kName, placeholder, help};
}

Parameter listed(Parameter parameter) {
  parameter.list = true;
  return parameter;
}

Parameter omissible(Parameter parameter) {
  parameter.optional = true;
  return parameter;
}

Parameters conditions(Parameters parameters) {
  for (Parameter& parameter : parameters) parameter.compares = parameter.list = true;
  return parameters;
}

Parameters operator+(Parameters first, const Parameters& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

bool holds(uint64_t left, Relation relation, uint64_t right) {
  const std::array outcomes{left == right, left != right,  (left < right),
                            left <= right, (left > right), left >= right};
  return outcomes.at(static_cast<size_t>(relation));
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
  Argument argument{.parameter = parameter, .text = std::string(word)};
  switch (parameter.kind) {
    case Kind::kNumber:
    case Kind::kChoice:
      for (const std::string_view item :
           parameter.list ? app::split_list(word) : std::vector{word}) {
        argument.numbers.push_back(parameter.kind == Kind::kNumber ? parse_sum(item, parameter.most)
                                                                   : parse_choice(parameter, item));
      }
      break;
    case Kind::kTime:
      argument.numbers.push_back(app::parse_duration(word, 0).count());
      break;
    case Kind::kProbability:
      argument.probability = app::parse_probability(word);
      break;
    case Kind::kAddress:
      parse_address<IpAddress>(argument, word, "192.0.2.1 or 2001:db8::1");
      break;
    case Kind::kMac:
      parse_address<MacAddress>(argument, word, "02:00:00:00:00:01");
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
  return argument;
}

}  // namespace uroce::testpmd::prompt
