#include "cli/format/output.h"

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <iostream>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "core/base/text.h"

namespace muster {
namespace {

size_t Characters(const std::string& utf8) {
  return std::count_if(utf8.begin(), utf8.end(),
                       [](char byte) { return (byte & 0xc0) != 0x80; });
}

}  // namespace

void PrintLine(absl::string_view line) {
  std::cout << line << '\n';
  FlushOutput().IgnoreError();
}

absl::Status FlushOutput() {
  // Remember the first failure, because errno may have changed by the next
  // call.
  static absl::Status failure;
  if (!std::cout.flush() && failure.ok())
    failure = absl::DataLossError(absl::StrCat(
        "cannot write to standard output: ", std::strerror(errno)));
  return failure;
}

std::string StateWord(const std::string& enum_name) {
  return absl::AsciiStrToLower(absl::StripPrefix(enum_name, "STATE_"));
}

void Table::Add(const std::vector<std::string>& row) {
  widths_.resize(std::max(widths_.size(), row.size()));
  std::vector<std::string>& cells = rows_.emplace_back();
  for (size_t i = 0; i < row.size(); ++i)
    widths_[i] =
        std::max(widths_[i], Characters(cells.emplace_back(Printable(row[i]))));
}

void Table::Print() {
  for (const std::vector<std::string>& row : std::exchange(rows_, {})) {
    std::string line;
    for (size_t i = 0; i < row.size(); ++i)
      line.append(row[i]).append(widths_[i] - Characters(row[i]) + 2, ' ');
    PrintLine(absl::StripTrailingAsciiWhitespace(line));
  }
}

}  // namespace muster
