#include "core/dispatch/key_choice.h"

namespace muster {
namespace {

// The maximum total size of all ranks' inputs in the envelope.
constexpr int64_t kMaxEnvelopeInputBytes = int64_t{128} << 10;

}  // namespace

bool FitsInEnvelope(absl::Span<const Call* const> calls, int size) {
  if (calls[0]->wire_dtype().has_value()) return false;
  int64_t input_bytes = 0;
  for (const Call* call : calls) {
    int64_t bytes = 0;
    for (const Operand& tensor : call->operands) {
      bytes += Padded(tensor.bytes());
      if (Reads(tensor.access)) input_bytes += Padded(tensor.bytes());
    }
    if (bytes > kSliceBytes) return false;
  }
  return input_bytes * size <= kMaxEnvelopeInputBytes * std::ssize(calls);
}

KeySet ChooseKeys(const Call& call, int workers, bool in_envelope,
                  bool sliced) {
  KeySet keys = KeySet::Local();
  if (workers > 1)
    keys = keys.With(in_envelope ? DispatchKey::kEnvelope : DispatchKey::kGloo);
  if (call.wire_dtype().has_value()) keys = keys.With(DispatchKey::kCompressed);
  if (call.op->form == Operator::kWhole) return keys.With(DispatchKey::kWhole);
  return sliced ? keys.With(DispatchKey::kSliced) : keys;
}

}  // namespace muster
