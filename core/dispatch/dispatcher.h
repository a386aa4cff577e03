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

// The table of operators and their kernels, which routes each call to the right
// kernel. Operators are never removed, so a pointer to an Operator stays valid
// and serves as its handle. Thread-safe.
class Dispatcher {
 public:
  // Keeps a kernel registered until this object is destroyed.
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

  // Define() adds an operator, and Register() adds a kernel for it. They may be
  // called in either order. Defining a name twice, or registering two kernels
  // for the same operator and key, aborts the process.
  const Operator& Define(Operator op);
  Registration Register(absl::string_view op_name, DispatchKey key,
                        Kernel kernel, absl::string_view debug);
  // Registers a kernel for all operators that have no kernel of their own for
  // `key`.
  Registration RegisterFallback(DispatchKey key, Kernel kernel,
                                absl::string_view debug);

  absl::StatusOr<const Operator*> Find(absl::string_view name) const;
  // All operators, sorted by name.
  std::vector<const Operator*> List() const;

  // Returns the kernel that handles a call with these keys.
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

// Passes a call from the current kernel to the kernel for the next lower key.
inline absl::Status Redispatch(const Operator& op, KeySet keys, Stack& stack) {
  return Dispatcher::Global().CallBoxed(op, keys.Rest(), stack);
}

}  // namespace muster

#endif  // MUSTER_CORE_DISPATCH_DISPATCHER_H_
