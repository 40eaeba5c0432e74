#include "app/testpmd/prompt/language/words.h"

#include <algorithm>
#include <array>
#include <numeric>

#include "app/common/parse.h"
#include "roce/base/error.h"

namespace uroce::testpmd::prompt {
namespace {

constexpr size_t kLongestQuoted = 60;

/// With the byte order mark, the no-break space that comes of pasting, and DOS's end of file.
size_t blank_length(std::string_view rest) {
  constexpr std::array<std::string_view, 8> kBlanks{" ",  "\t",   "\r",           "\n",
                                                    "\f", "\x1A", "\xEF\xBB\xBF", "\xC2\xA0"};
  for (const std::string_view blank : kBlanks) {
    if (rest.starts_with(blank)) return blank.size();
  }
  return 0;
}

std::string take_word(std::string_view& rest) {
  std::string word;
  bool quoted = false;
  for (; !rest.empty() && (quoted || blank_length(rest) == 0); rest.remove_prefix(1)) {
    if (rest.front() == '"') {
      quoted = !quoted;
    } else {
      word += rest.front();
    }
  }
  if (quoted) refuse(EINVAL, quote(word), " lacks its closing quote");
  return word;
}

char lower(char letter) {
  return letter >= 'A' && letter <= 'Z' ? static_cast<char>(letter - 'A' + 'a') : letter;
}

bool is_letter(char letter) { return lower(letter) >= 'a' && lower(letter) <= 'z'; }
bool is_in_name(char letter) {
  return is_letter(letter) || (letter >= '0' && letter <= '9') || letter == '_';
}

std::string_view take_variable(std::string_view& rest, std::string_view word) {
  const bool braced = rest.starts_with('{');
  size_t end = 0;
  if (braced) {
    end = rest.find('}');
    if (end == std::string_view::npos) refuse(EINVAL, quote(word), " lacks its closing brace");
  } else {
    while (end < rest.size() && (is_in_name(rest[end]) || rest[end] == '.')) ++end;
    while (end > 0 && rest[end - 1] == '.') --end;
  }
  const std::string_view name = braced ? rest.substr(1, end - 1) : rest.substr(0, end);
  if (name.empty()) refuse(EINVAL, quote(word), " has a $ with no name: write $$ for a dollar");
  rest.remove_prefix(braced ? end + 1 : end);
  return name;
}

}  // namespace

Words split_words(std::string_view line) {
  if (line.find('\0') != std::string_view::npos) {
    refuse(EINVAL, quote(line), " has a NUL byte: save the script as UTF-8");
  }
  Words words;
  while (!line.empty() && line.front() != '#') {
    if (const size_t blank = blank_length(line); blank != 0) {
      line.remove_prefix(blank);
    } else {
      words.push_back(take_word(line));
    }
  }
  return words;
}

std::string expand(std::string_view word,
                   const std::function<std::string(const std::string&)>& look_up) {
  constexpr size_t kLongestWord = 1 << 20;
  std::string expanded;
  for (std::string_view rest = word; !rest.empty();) {
    const char letter = rest.front();
    rest.remove_prefix(1);
    if (letter == '$' && !rest.starts_with('$')) {
      expanded += look_up(lower_case(take_variable(rest, word)));
      if (expanded.size() > kLongestWord) refuse(EINVAL, quote(word), " grows too long");
      continue;
    }
    if (letter == '$') rest.remove_prefix(1);
    expanded += letter;
  }
  return expanded;
}

std::string lower_case(std::string_view word) {
  std::string lowered(word);
  std::ranges::transform(lowered, lowered.begin(), lower);
  return lowered;
}

std::string keyword(std::string_view word) {
  std::string spelt = lower_case(word);
  std::ranges::replace(spelt, '_', '-');
  return spelt;
}

std::string checked_name(std::string_view word) {
  if (word.empty() || !is_letter(word.front()) || !std::ranges::all_of(word, is_in_name)) {
    refuse(EINVAL, quote(word), " is not a name: use a letter, then letters, digits and _");
  }
  return lower_case(word);
}

std::string quote(std::string_view word) {
  return text("'", app::printable(word.substr(0, kLongestQuoted)),
              word.size() > kLongestQuoted ? "...'" : "'");
}

std::string join(std::span<const std::string> words, std::string_view between) {
  std::string joined;
  for (const std::string& word : words) {
    if (&word != words.data()) joined += between;
    joined += word;
  }
  return joined;
}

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

std::string suggestion(std::string_view word, std::span<const std::string> candidates) {
  if (candidates.empty()) return {};
  const std::string given = keyword(word);
  const auto nearest = std::ranges::min_element(
      candidates, {}, [&](const std::string& each) { return distance(given, keyword(each)); });
  return text(": did you mean ", quote(*nearest), "?");
}

}  // namespace uroce::testpmd::prompt
