#ifndef MUSTER_CORE_DISPATCH_KERNEL_FUNCTION_H_
#define MUSTER_CORE_DISPATCH_KERNEL_FUNCTION_H_

#include <bit>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>

#include "absl/status/status.h"
#include "absl/strings/string_view.h"
#include "core/dispatch/stack.h"

namespace muster {

// A dispatch key names one step that a call needs, such as slicing or
// communication with other workers. A call has a set of keys. The highest key
// selects a kernel, which performs its step and then redispatches the call with
// the remaining keys.
enum class DispatchKey : uint8_t {
  // All operands are in this worker's memory. Every call has this key.
  kLocal,
  // Some ranks are on other workers.
  kGloo,
  // Some ranks are on other workers, and their inputs came in the envelope.
  kEnvelope,
  // The data is converted to a narrower dtype before it is sent between
  // workers.
  kCompressed,
  // The group has turned on checks of the input or output values.
  kChecked,
  // An elementwise call is larger than one slice, or has tensors to stage.
  kSliced,
  // The operator needs all of each tensor in the worker's memory.
  kWhole,
};
inline constexpr int kDispatchKeyCount = 7;

absl::string_view NameOf(DispatchKey key);

class KeySet {
 public:
  KeySet With(DispatchKey key) const { return KeySet(bits_ | Bit(key)); }
  // The keys that are left after the highest.
  KeySet Rest() const {
    return KeySet((bits_ & ~Bit(highest())) | Bit(DispatchKey::kLocal));
  }
  bool Has(DispatchKey key) const { return (bits_ & Bit(key)) != 0; }
  DispatchKey highest() const {
    return static_cast<DispatchKey>(std::bit_width(bits_) - 1);
  }

  static KeySet Local() { return KeySet(Bit(DispatchKey::kLocal)); }

 private:
  explicit KeySet(uint32_t bits) : bits_(bits) {}
  static uint32_t Bit(DispatchKey key) {
    return uint32_t{1} << static_cast<int>(key);
  }

  uint32_t bits_;
};

using Kernel =
    std::function<absl::Status(const Operator& op, KeySet keys, Stack& stack)>;

// Wraps a kernel to make it safe to call. The wrapper stays valid after the
// kernel is unregistered, checks the stack against the operator's schema before
// and after the call, and turns any exception into a status. Cheap to copy.
// Thread-safe.
class SafeKernelFunction {
 public:
  // `op` is null for a fallback, which serves any operator. `debug` says what
  // the kernel is and where it comes from.
  SafeKernelFunction(const Operator* op, Kernel kernel, std::string debug);

  absl::Status CallBoxed(const Operator& op, KeySet keys, Stack& stack) const;

  const Operator* op() const { return state_->op; }
  const std::string& debug() const { return state_->debug; }

 private:
  struct State {
    const Operator* op;
    Kernel kernel;
    std::string debug;
  };

  std::shared_ptr<const State> state_;
};

}  // namespace muster

#endif  // MUSTER_CORE_DISPATCH_KERNEL_FUNCTION_H_
