#include "app/testpmd/prompt/language/words.h"

#include <algorithm>
#include <array>

#include "roce/base/error.h"

namespace uroce::testpmd::prompt {
namespace {

/// A byte order mark, a pasted no-break space and DOS's end-of-file mark count as blanks too.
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

bool is_letter(char letter) { return (letter | 0x20) >= 'a' && (letter | 0x20) <= 'z'; }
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
  if (line.find_first_of({"\0\x1B", 2}) != std::string_view::npos) {
    refuse(EINVAL, quote(line), " has a NUL or a terminal's escape code: save it as plain UTF-8");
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

std::string checked_name(std::string_view word) {
  if (word.empty() || !is_letter(word.front()) || !std::ranges::all_of(word, is_in_name)) {
    refuse(EINVAL, quote(word), " is not a name: use a letter, then letters, digits and _");
  }
  return lower_case(word);
}

}  // namespace uroce::testpmd::prompt
