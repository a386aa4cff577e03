#ifndef MUSTER_CLI_FLAGS_COMMAND_H_
#define MUSTER_CLI_FLAGS_COMMAND_H_

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"

namespace CLI {
class App;
class Option;
}  // namespace CLI

namespace muster {

// A handle to a subcommand and its flags. It stands in front of CLI11, whose
// header takes longer to compile than all of a subcommand.
//
// `names` is "--long", "-s,--long", or "NAME" for a positional argument. A
// target keeps its value if the flag is not given, and the help shows that as
// the default. Flags of a command also work after its subcommands. An empty
// value is refused for a flag, but not for an argument that is only positional.
class Command {
 public:
  class Flag {
   public:
    explicit Flag(CLI::Option* option) : option_(option) {}
    Flag& Required();
    Flag& OrEnv(const std::string& variable);
    Flag& OneOf(const std::vector<std::string>& choices);
    Flag& Between(int64_t least, int64_t most);
    // What the help calls the value. In a "PATH" or a "DIR", a leading "~"
    // stands for a home folder.
    Flag& As(const std::string& placeholder);
    Flag& Hidden();
    // Only once the command runs.
    bool given() const;

   private:
    CLI::Option* option_;
  };

  // Returns the exit code.
  using Action = std::function<absl::StatusOr<int>()>;

  // Lets `define` add the subcommands, then parses and runs. Returns the exit
  // code: the action's, 1 for its error or for output that could not be
  // written, or 2 for a command line that does not parse.
  static int Main(int argc, char** argv, const std::string& about,
                  const std::function<void(Command)>& define);

  Command Subcommand(const std::string& name, const std::string& about);
  // Text below the flags in the help.
  void Footer(const std::string& text);
  void Run(Action action);

  Flag Add(const std::string& names, bool& target, const std::string& help);
  Flag Add(const std::string& names, int& target, const std::string& help);
  Flag Add(const std::string& names, int64_t& target, const std::string& help);
  Flag Add(const std::string& names, std::string& target,
           const std::string& help);
  Flag Add(const std::string& names, std::vector<std::string>& target,
           const std::string& help);
  // "30" in seconds, or "500ms", "2m", "1h30m", "7d".
  Flag Add(const std::string& names, absl::Duration& target,
           const std::string& help);
  // A flag with one value, which can be given many times.
  Flag AddEach(const std::string& names, std::vector<std::string>& target,
               const std::string& help);
  // A last positional argument that takes all from its first word on.
  Flag AddRest(const std::string& name, std::vector<std::string>& target,
               const std::string& help);
  // "512MiB" or "1.5GiB".
  Flag AddSize(const std::string& names, int64_t& target,
               const std::string& help);
  // "8,64KiB,25M".
  Flag AddSizes(const std::string& names, std::vector<int64_t>& target,
                const std::string& help);

 private:
  Command(CLI::App* app, Action* chosen) : app_(app), chosen_(chosen) {}

  CLI::App* app_;
  Action* chosen_;
};

// The exit code of a command that has no other way to fail.
inline absl::StatusOr<int> ExitCode(const absl::Status& status) {
  return status.ok() ? absl::StatusOr<int>(0) : status;
}

// One file each.
void AddCoordinatorCommand(Command muster);
void AddWorkerCommand(Command muster);
void AddUpCommand(Command muster);
void AddRunCommand(Command muster);
void AddPrivateServersCommand(Command muster);
void AddStatusCommand(Command muster);
void AddWorksCommand(Command muster);
void AddWhyCommand(Command muster);
void AddTraceCommand(Command muster);
void AddStoreCommand(Command muster);
void AddJobCommand(Command muster);
void AddCallCommand(Command muster);
void AddCheckCommand(Command muster);
void AddBenchCommand(Command muster);
void AddTokenCommand(Command muster);

}  // namespace muster

#endif  // MUSTER_CLI_FLAGS_COMMAND_H_
