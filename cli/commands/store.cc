#include "muster/store.h"

#include <csignal>
#include <iostream>
#include <iterator>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/escaping.h"
#include "cli/flags/flags.h"
#include "cli/format/output.h"
#include "core/base/status.h"
#include "core/base/text.h"
#include "google/protobuf/struct.pb.h"

namespace muster {
namespace {

struct StoreFlags {
  std::string job;
  ClientFlags client;
  std::string key;
  std::string value;
  std::string expected;
  std::vector<std::string> keys;
  int64_t number = 0;
  bool no_wait = false;
};

std::string JsonString(const std::string& text) {
  google::protobuf::Value value;
  value.set_string_value(text);
  return ToJson(value);
}

// JSON strings must be text, so other bytes are encoded as base64.
std::string JsonValueField(const std::string& bytes) {
  return IsUtf8(bytes)
             ? R"("value":)" + JsonString(bytes)
             : R"("value_base64":)" + JsonString(absl::Base64Escape(bytes));
}

// One run of a subcommand. Its methods print a result and return the exit code.
class Invocation {
 public:
  Invocation(const StoreFlags& flags, Store store)
      : flags(flags), store(std::move(store)) {}

  absl::StatusOr<int> Done(const absl::Status& status) const {
    if (status.ok() && flags.client.json) PrintLine("{}");
    return ExitCode(status);
  }

  absl::StatusOr<int> Value(const absl::StatusOr<std::string>& value) const {
    if (value.ok())
      PrintLine(flags.client.json
                    ? absl::StrCat("{", JsonValueField(*value), "}")
                    : *value);
    return ExitCode(value.status());
  }

  absl::StatusOr<int> Number(const char* field,
                             const absl::StatusOr<int64_t>& number) const {
    if (number.ok()) PrintField(field, absl::StrCat(*number));
    return ExitCode(number.status());
  }

  absl::StatusOr<int> Truth(const char* field,
                            const absl::StatusOr<bool>& truth) const {
    if (truth.ok()) PrintField(field, *truth ? "true" : "false");
    return ExitCode(truth.status());
  }

  absl::StatusOr<int> Get() const {
    MUSTER_ASSIGN_OR_RETURN(const std::vector<std::string> values,
                            store.MultiGet(flags.keys));
    for (const std::string& value : values) Value(value).IgnoreError();
    return 0;
  }

  absl::StatusOr<int> Pop() const {
    MUSTER_ASSIGN_OR_RETURN(
        const Store::Popped popped,
        store.QueuePopWithReceipt(flags.key, !flags.no_wait));
    // A closed pipe must not kill the process before it has put the value back.
    std::signal(SIGPIPE, SIG_IGN);
    Value(popped.value).IgnoreError();
    const absl::Status printed = FlushOutput();
    if (printed.ok()) return 0;
    const absl::Status returned = store.QueueReturn(flags.key, popped.receipt);
    return absl::DataLossError(absl::StrCat(
        printed.message(),
        returned.ok() ? "; the value is back at the front of the queue"
                      : "; the value could not be put back either: ",
        returned.message()));
  }

  absl::StatusOr<int> List() const {
    MUSTER_ASSIGN_OR_RETURN(const std::vector<std::string> keys,
                            store.List(flags.key));
    for (const std::string& key : keys)
      PrintLine(flags.client.json
                    ? absl::StrCat(R"({"key":)", JsonString(key), "}")
                    : Printable(key, SIZE_MAX));
    return 0;
  }

  absl::StatusOr<int> Watch() const {
    return ExitCode(store.Watch(flags.key, [&](const Store::Change& change) {
      if (flags.client.json) {
        const std::string news = change.value.has_value()
                                     ? JsonValueField(*change.value)
                                     : R"("deleted":true)";
        PrintLine(absl::StrCat(R"({"revision":)", change.revision, R"(,"key":)",
                               JsonString(change.key), ",", news, "}"));
      } else {
        PrintLine(absl::StrCat(Printable(change.key),
                               change.value.has_value()
                                   ? " = " + Printable(*change.value)
                                   : " deleted"));
      }
      return FlushOutput().ok();
    }));
  }

  const StoreFlags& flags;
  const Store store;

 private:
  void PrintField(const char* field, const std::string& json) const {
    PrintLine(flags.client.json ? absl::StrCat("{\"", field, "\":", json, "}")
                                : json);
  }
};

// The first positional arguments of a subcommand.
enum class Takes { kNothing, kKey, kKeys, kKeyAndValue, kPrefix };

Command AddAction(Command parent, const std::shared_ptr<StoreFlags>& flags,
                  const std::string& name, const std::string& about,
                  Takes takes,
                  absl::StatusOr<int> (*action)(const Invocation&)) {
  Command command = parent.Subcommand(name, about);
  command.Footer(
      "The flags of `muster store --help` work here too. Put -- before an "
      "argument that starts with a dash.");
  if (takes == Takes::kKey || takes == Takes::kKeyAndValue)
    command.Add("KEY", flags->key, "The key").Required();
  if (takes == Takes::kKeys)
    command.Add("KEY", flags->keys, "One or more keys").Required();
  if (takes == Takes::kPrefix)
    command.Add("PREFIX", flags->key, "Only the keys that start with this");
  std::optional<Command::Flag> value;
  if (takes == Takes::kKeyAndValue)
    value = command.Add("VALUE", flags->value,
                        "The value; by default it is read from standard input");
  command.Run([flags, value, action]() -> absl::StatusOr<int> {
    MUSTER_ASSIGN_OR_RETURN(const std::string token,
                            flags->client.token.Read());
    MUSTER_ASSIGN_OR_RETURN(
        Store store,
        Store::Connect({flags->client.coordinator, flags->job, token,
                        flags->client.timeout, flags->client.tls}));
    if (value.has_value() && !value->given()) {
      // Read at most one byte more than the store accepts. That is enough for
      // the store to refuse a value that is too large.
      flags->value.resize((size_t{8} << 20) + 1);
      flags->value.resize(
          std::cin.read(flags->value.data(), std::ssize(flags->value))
              .gcount());
    }
    return action({*flags, std::move(store)});
  });
  return command;
}

}  // namespace

void AddStoreCommand(Command muster) {
  const auto flags = std::make_shared<StoreFlags>();
  flags->client.timeout = absl::Seconds(30);
  Command store =
      muster.Subcommand("store", "Read and write a job's keys and queues");
  store.Add("--job", flags->job, "The job").As("NAME").OrEnv("MUSTER_JOB");
  flags->client.AddTo(store);
  store.Footer(
      "Example:\n  muster store --job demo set greeting hello\n  muster store "
      "--job demo get greeting");

  using Run = const Invocation&;
  const auto add = [&](const char* name, const char* about, Takes takes,
                       absl::StatusOr<int> (*action)(Run)) {
    return AddAction(store, flags, name, about, takes, action);
  };
  add("set", "Set a key", Takes::kKeyAndValue, [](Run run) {
    return run.Done(run.store.Set(run.flags.key, run.flags.value));
  });
  add("get", "Wait for keys and print their values", Takes::kKeys,
      [](Run run) { return run.Get(); });
  add("add", "Add to a counter and print the sum", Takes::kKey,
      [](Run run) {
        return run.Number("value",
                          run.store.Add(run.flags.key, run.flags.number));
      })
      .Add("AMOUNT", flags->number, "The number to add")
      .Required();
  Command compare_set =
      add("compare-set",
          "Set a key if its value is EXPECTED, and print the resulting value",
          Takes::kKey, [](Run run) {
            return run.Value(run.store.CompareSet(
                run.flags.key, run.flags.expected, run.flags.value));
          });
  compare_set
      .Add("EXPECTED", flags->expected,
           "The expected current value, or \"\" for a missing key")
      .Required();
  compare_set.Add("DESIRED", flags->value, "The new value").Required();
  add("append", "Append to a value", Takes::kKeyAndValue, [](Run run) {
    return run.Done(run.store.Append(run.flags.key, run.flags.value));
  });
  add("delete", "Delete a key and print whether it existed", Takes::kKey,
      [](Run run) {
        return run.Truth("deleted", run.store.Delete(run.flags.key));
      });
  add("check", "Print whether all the keys exist", Takes::kKeys, [](Run run) {
    return run.Truth("present", run.store.Check(run.flags.keys));
  });
  add("wait", "Wait until all the keys exist", Takes::kKeys,
      [](Run run) { return run.Done(run.store.Wait(run.flags.keys)); });
  add("count", "Print the number of keys", Takes::kNothing,
      [](Run run) { return run.Number("count", run.store.Count()); });
  add("list", "Print the keys", Takes::kPrefix,
      [](Run run) { return run.List(); });
  add("watch", "Print the keys with their values, then each change",
      Takes::kPrefix, [](Run run) { return run.Watch(); });
  add("push", "Add a value to a queue", Takes::kKeyAndValue, [](Run run) {
    return run.Done(run.store.QueuePush(run.flags.key, run.flags.value));
  });
  add("pop", "Wait for a queue's first value, remove it and print it",
      Takes::kKey, [](Run run) { return run.Pop(); })
      .Add("--no-wait", flags->no_wait, "Fail if the queue is empty");
  add("length", "Print a queue's length", Takes::kKey, [](Run run) {
    return run.Number("length", run.store.QueueLength(run.flags.key));
  });
  add("barrier",
      "Add 1 to a counter and wait until it reaches SIZE; a timeout does not "
      "undo the addition",
      Takes::kKey,
      [](Run run) {
        return run.Done(run.store.Barrier(run.flags.key, run.flags.number));
      })
      .Add("SIZE", flags->number, "How many callers must arrive")
      .Required();
}

}  // namespace muster
