#ifndef MUSTER_CORE_DISPATCH_DISPATCHER_H_
#define MUSTER_CORE_DISPATCH_DISPATCHER_H_

#include <array>
#include <optional>
#include <string>

#include <vector>

#include "absl/container/node_hash_map.h"
#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "absl/synchronization/mutex.h"
#include "core/dispatch/kernel_function.h"

namespace muster {

// The table of operators and their kernels. Operators are never removed, so a
// pointer to one is its handle. Thread-safe.
class Dispatcher {
 public:
  // Keeps a kernel in the table for as long as it lives.
  class [[nodiscard]] Registration {
   public:
    Registration(Dispatcher& dispatcher,
                 std::optional<SafeKernelFunction>& slot)
        : dispatcher_(dispatcher), slot_(slot) {}
    Registration(const Registration&) = delete;
    Registration& operator=(const Registration&) = delete;
    ~Registration();

   private:
    Dispatcher& dispatcher_;
    std::optional<SafeKernelFunction>& slot_;
  };

  // The table that the files of core/kernels fill as the program starts.
  static Dispatcher& Global();

  // Defining a name, or registering for an operator and key, twice is a bug.
  // The two may come in either order.
  const Operator& Define(Operator op);
  Registration Register(absl::string_view op_name, DispatchKey key,
                        Kernel kernel, absl::string_view debug);
  // Serves each operator that has no kernel of its own for `key`.
  Registration RegisterFallback(DispatchKey key, Kernel kernel,
                                absl::string_view debug);

  absl::StatusOr<const Operator*> Find(absl::string_view name) const;
  // By name.
  std::vector<const Operator*> List() const;

  // The kernel that a call with these keys takes.
  absl::StatusOr<SafeKernelFunction> Choose(const Operator& op,
                                            KeySet keys) const;
  absl::Status CallBoxed(const Operator& op, KeySet keys, Stack& stack) const;

 private:
  using Kernels =
      std::array<std::optional<SafeKernelFunction>, kDispatchKeyCount>;
  struct Entry {
    Operator op;
    Kernels kernels;
  };

  Registration Fill(Kernels& kernels, DispatchKey key,
                    SafeKernelFunction function)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  mutable absl::Mutex mutex_;
  absl::node_hash_map<std::string, Entry> entries_ ABSL_GUARDED_BY(mutex_);
  Kernels fallbacks_ ABSL_GUARDED_BY(mutex_);
};

// Hands a call from a kernel on to the next one.
inline absl::Status Redispatch(const Operator& op, KeySet keys, Stack& stack) {
  return Dispatcher::Global().CallBoxed(op, keys.Rest(), stack);
}

}  // namespace muster

#endif  // MUSTER_CORE_DISPATCH_DISPATCHER_H_
