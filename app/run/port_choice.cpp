#include "app/run/port_choice.h"

#include <algorithm>
#include <iomanip>
#include <sstream>

#include "app/common/eal_arguments.h"
#include "roce/base/error.h"

namespace uroce::app {
namespace {

Setter add_eal_words(std::vector<std::string>& eal) {
  return [&eal](std::string_view line) {
    for (std::string& word : split_words(line)) {
      if (word == "-h" || word == "--help") {
        refuse(EINVAL,
               "the EAL would print its help and exit: see dpdk-testpmd --help for its options");
      }
      eal.push_back(std::move(word));
    }
  };
}

Setter set_link_wait(std::chrono::nanoseconds& wait) {
  return [&wait](std::string_view word) {
    wait = word == "0" ? std::chrono::nanoseconds() : parse_duration(word);
  };
}

bool takes_a_value(const Program& program, std::string_view name) {
  return std::ranges::any_of(program.groups, [&](const OptionGroup& group) {
    const auto option = std::ranges::find(group.options, name, &Option::name);
    return option != group.options.end() && !option->value.empty();
  });
}

}  // namespace

OptionGroup port_choice_group(PortChoice& port, std::string title) {
  OptionGroup group = port_option_group(port.settings);
  group.title = std::move(title);
  group.options.insert(group.options.begin(),
                       {"--eal", "\"ARGS\"", "DPDK's options, with the port's --vdev or -a",
                        add_eal_words(port.eal)});
  group.options.push_back({"--link-wait", "SECONDS", "How long opening waits for the link (10)",
                           set_link_wait(port.link_wait)});
  return group;
}

void check_port_choice(const PortChoice& port, const OptionNames& given) {
  check_port_options(given);
  if (given.contains("--udp") || given.contains("--iface")) return;
  if (!EalArguments(port.eal).name_a_port()) {
    refuse(EINVAL, "there is no port: give --iface or --udp, or --eal with a --vdev or -a in it");
  }
  if (!given.contains("--ip")) refuse(EINVAL, "the port needs an address: give --ip ADDR/LEN");
}

std::vector<std::string> take_options(const Program& program, std::span<const std::string>& rest) {
  std::vector<std::string> words;
  auto next = rest.begin();
  while (next != rest.end() && next->starts_with('-')) {
    std::string word = *next++;
    if (word == "--") break;
    if (takes_a_value(program, word)) {
      if (next == rest.end() || next->empty()) refuse(EINVAL, word, " needs a value");
      word += "=" + *next++;
    }
    words.push_back(std::move(word));
  }
  rest = {next, rest.end()};
  return words;
}

std::vector<std::string> split_words(std::string_view line) {
  std::istringstream stream{std::string(line)};
  std::vector<std::string> words;
  for (std::string word; !(stream >> std::ws).eof(); words.push_back(word)) {
    if (!(stream >> std::quoted(word))) refuse(EINVAL, "a quotation mark is not closed");
  }
  return words;
}

std::string join_words(std::span<const std::string> words) {
  std::ostringstream line;
  for (const std::string& word : words) line << std::quoted(word) << ' ';
  return line.str();
}

}  // namespace uroce::app
