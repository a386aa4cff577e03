#ifndef MUSTER_CLI_FORMAT_OUTPUT_H_
#define MUSTER_CLI_FORMAT_OUTPUT_H_

#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/strings/string_view.h"
#include "core/base/json.h"

namespace muster {

// Writes a line to standard output and flushes it. If that fails, std::cout
// stays in its failed state, and the command ends with an error.
void PrintLine(absl::string_view line);
// Fails if anything that was printed could not be written.
absl::Status FlushOutput();

// Converts an enum name such as "STATE_ACTIVE" to "active".
std::string StateWord(const std::string& enum_name);

// Prints rows in aligned columns. Each cell is passed through Printable.
class Table {
 public:
  explicit Table(const std::vector<std::string>& header) { Add(header); }
  void Add(const std::vector<std::string>& row);
  // Prints the rows that were added since the last call. A column can become
  // wider between calls, but never narrower.
  void Print();

 private:
  std::vector<std::vector<std::string>> rows_;
  std::vector<size_t> widths_;
};

}  // namespace muster

#endif  // MUSTER_CLI_FORMAT_OUTPUT_H_
