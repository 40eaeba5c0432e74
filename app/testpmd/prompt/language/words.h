// The words of a line. Functions here throw Error.
#pragma once

#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace uroce::testpmd::prompt {

using Words = std::vector<std::string>;

/// Double quotes keep blanks in a word, and a word that starts with # begins a comment.
Words split_words(std::string_view line);

/// Replaces each $NAME and ${NAME}, and $$ by a dollar. The result is one word, whatever it holds.
std::string expand(std::string_view word,
                   const std::function<std::string(const std::string&)>& look_up);

std::string lower_case(std::string_view word);
/// As keywords are spelt: in lower case, with hyphens for underscores.
std::string keyword(std::string_view word);

/// A variable's or an object's name, in lower case.
std::string checked_name(std::string_view word);

/// In quotes, safe for a terminal, and cut short if it is long.
std::string quote(std::string_view word);

std::string join(std::span<const std::string> words, std::string_view between = " ");

/// How many letters must be added, dropped, changed or swapped.
size_t distance(std::string_view from, std::string_view to);

/// ": did you mean 'x'?", or nothing if there are no candidates.
std::string suggestion(std::string_view word, std::span<const std::string> candidates);

}  // namespace uroce::testpmd::prompt
