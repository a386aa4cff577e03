#include "cli/flags.h"

#include <fstream>

#include "client/cpp/environment.h"
#include "core/base/status.h"
#include "core/base/text.h"

namespace muster {

void TokenFlag::AddTo(Command command) {
  command
      .Add("--token-file", file,
           "Read the token from this file, not from MUSTER_TOKEN")
      .As("PATH");
}

absl::StatusOr<std::string> TokenFlag::Read() const {
  if (file.empty()) return TokenOrEnv("");
  std::ifstream stream(file);
  if (!stream) return SystemError("cannot read ", Quoted(file));
  std::string text(4096, '\0');
  text.resize(stream.read(text.data(), std::ssize(text)).gcount());
  MUSTER_ASSIGN_OR_RETURN(std::string token, TokenOrEnv(text + "\n"));
  if (token.empty()) return Invalid(Quoted(file), " holds no token");
  return token;
}

void ClientFlags::AddTo(Command command) {
  command.Add("--coordinator", coordinator, "The coordinator's addresses")
      .As("HOST:PORT,...")
      .OrEnv("MUSTER_COORDINATOR");
  token.AddTo(command);
  command.Add("--timeout", timeout, "How long to wait, such as 500ms or 2m");
  command.Add("--json", json, "Print JSON, one object a line");
}

}  // namespace muster
