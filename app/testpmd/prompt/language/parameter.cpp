#include "app/testpmd/prompt/language/parameter.h"

#include <algorithm>
#include <array>
#include <charconv>

#include "app/common/parse.h"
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
  constexpr size_t kMostListed = 12;
  const std::string spelt = keyword(word);
  const auto found = std::ranges::find(parameter.choices, spelt, &Choice::name);
  if (found != parameter.choices.end()) return found->value;
  if (parameter.most != 0 && !word.empty() && word[0] >= '0' && word[0] <= '9') {
    return parse_sum(word, parameter.most);
  }
  const Words names = names_of(parameter.choices);
  refuse(EINVAL, quote(word), " is not ",
         names.size() > kMostListed ? "known" : text("one of ", join(names, ", ")),
         suggestion(word, names));
}

Interval parse_time(std::string_view word) {
  constexpr uint64_t kMostMicroseconds = 1'000'000'000;
  if (word == "0") return {};
  if (!lower_case(word).ends_with("us")) return app::parse_duration(word);
  word.remove_suffix(2);
  return std::chrono::microseconds(app::parse_number(word, 0, kMostMicroseconds));
}

std::vector<uint8_t> parse_bytes(std::string_view word) {
  std::string digits = lower_case(word);
  std::erase_if(digits, [](char letter) { return letter == ':' || letter == ' '; });
  if (digits.starts_with("0x")) digits.erase(0, 2);
  std::vector<uint8_t> bytes(digits.size() / 2);
  bool good = !digits.empty() && digits.size() % 2 == 0;
  for (size_t i = 0; good && i < bytes.size(); ++i) {
    const char* pair = &digits[2 * i];
    good = std::from_chars(pair, pair + 2, bytes[i], 16).ptr == pair + 2;
  }
  if (!good) refuse(EINVAL, quote(word), " is not pairs of hexadecimal digits, like 00ff17");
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

Choices relations() {
  static constexpr std::array<Choice, 6> kRelations{
      {{"==", 0}, {"!=", 1}, {"<", 2}, {"<=", 3}, {">", 4}, {">=", 5}}};
  return kRelations;
}

Choices on_or_off() {
  static constexpr std::array<Choice, 2> kSwitch{{{"on", 1}, {"off", 0}}};
  return kSwitch;
}

uint64_t parse_sum(std::string_view word, uint64_t most) {
  const bool wraps = most >= k24Bits && (most & (most + 1)) == 0;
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
      argument.numbers.push_back(parse_time(word).count());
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

Words names_of(Choices choices) {
  Words names;
  for (const Choice& each : choices) names.emplace_back(each.name);
  return names;
}

std::string name_of(Choices choices, uint64_t value) {
  const auto found = std::ranges::find(choices, value, &Choice::value);
  return found == choices.end() ? std::to_string(value) : std::string(found->name);
}

}  // namespace uroce::testpmd::prompt
