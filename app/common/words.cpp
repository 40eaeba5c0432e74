#include "app/common/words.h"

#include <algorithm>
#include <numeric>

#include "roce/base/error.h"

namespace uroce::app {
namespace {

constexpr size_t kLongestQuoted = 60;

/// How many letters must be added, dropped, changed or swapped.
size_t distance(std::string_view from, std::string_view to) {
  from = from.substr(0, kLongestQuoted);
  std::vector<size_t> row(to.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  std::vector<size_t> last = row;
  std::vector<size_t> before_last = row;
  for (size_t i = 1; i <= from.size(); ++i) {
    before_last.swap(last);
    last.swap(row);
    row[0] = i;
    for (size_t j = 1; j <= to.size(); ++j) {
      const size_t change = from[i - 1] == to[j - 1] ? 0 : 1;
      row[j] = std::min({last[j] + 1, row[j - 1] + 1, last[j - 1] + change});
      if (i > 1 && j > 1 && from[i - 1] == to[j - 2] && from[i - 2] == to[j - 1]) {
        row[j] = std::min(row[j], before_last[j - 2] + 1);
      }
    }
  }
  return row.back();
}

}  // namespace

Words names_of(Choices choices) {
  Words names;
  for (const Choice& each : choices) names.emplace_back(each.name);
  return names;
}

std::string name_of(Choices choices, uint64_t value) {
  const auto found = std::ranges::find(choices, value, &Choice::value);
  return found == choices.end() ? std::to_string(value) : std::string(found->name);
}

std::string lower_case(std::string_view word) {
  std::string lowered(word);
  for (char& letter : lowered) {
    if (letter >= 'A' && letter <= 'Z') letter += 'a' - 'A';
  }
  return lowered;
}

std::string keyword(std::string_view word) {
  std::string spelt = lower_case(word);
  std::ranges::replace(spelt, '_', '-');
  return spelt;
}

std::string join(std::span<const std::string> words, std::string_view between) {
  std::string joined;
  for (const std::string& word : words) {
    if (&word != words.data()) joined += between;
    joined += word;
  }
  return joined;
}

std::string printable(std::string_view foreign) {
  std::string safe(foreign);
  std::ranges::replace_if(safe, [](unsigned char byte) { return byte < ' ' || byte > '~'; }, '?');
  return safe;
}

std::string quote(std::string_view word) {
  return text("'", printable(word.substr(0, kLongestQuoted)),
              word.size() > kLongestQuoted ? "...'" : "'");
}

std::optional<std::string> nearest(std::string_view word, std::span<const std::string> candidates) {
  const std::string given = keyword(word);
  const auto mistakes = [&given](const std::string& candidate) -> size_t {
    const std::string right = keyword(candidate);
    return given.size() >= 3 && right.starts_with(given) ? 1 : distance(given, right);
  };
  const auto best = std::ranges::min_element(candidates, {}, mistakes);
  if (best == candidates.end() || mistakes(*best) > 1 + given.size() / 8) return std::nullopt;
  return *best;
}

std::string suggestion(std::string_view word, std::span<const std::string> candidates,
                       std::string_view otherwise) {
  const std::optional<std::string> meant = nearest(word, candidates);
  return meant ? text(": did you mean ", quote(*meant), "?") : std::string(otherwise);
}

}  // namespace uroce::app
