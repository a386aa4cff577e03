// The optional checks of a group's data. The finding for each rank is sent to
// all workers, so that they all fail with the same error. Otherwise a worker
// could pass a bad result to a rank, which would later be blamed for it.

#include <cstring>
#include <map>

#include "absl/strings/str_cat.h"
#include "core/base/status.h"
#include "core/base/text.h"
#include "core/dispatch/dispatcher.h"
#include "core/kernels/network/gloo_calls.h"
#include "core/work/fault.h"
#include "xxhash.h"

namespace muster {
namespace {

// Two numbers that say what was found in one rank's tensors.
using Finding = std::array<int64_t, 2>;

// Exchanges findings between the workers. Takes the findings of the local
// ranks, and returns those of all ranks, keyed by rank in the top group.
std::map<int, Finding> Share(const KernelContext& context,
                             const std::vector<Finding>& local) {
  const Layout& layout = context.layout;
  std::vector<Finding> all;
  std::vector<int64_t> bytes;
  for (int worker = 0; worker < layout.workers(); ++worker) {
    const size_t ranks = layout.ranks_of_worker[worker].size();
    if (worker == layout.self) {
      all.insert(all.end(), local.begin(), local.end());
    } else {
      all.resize(all.size() + ranks);
    }
    bytes.push_back(static_cast<int64_t>(ranks * sizeof(Finding)));
  }
  if (layout.workers() > 1)
    GlooAllGather(context, reinterpret_cast<std::byte*>(all.data()), bytes);
  std::map<int, Finding> by_rank;
  for (auto next = all.begin(); const auto& ranks : layout.ranks_of_worker) {
    for (const int rank : ranks) by_rank[layout.Top(rank)] = *next++;
  }
  return by_rank;
}

// The position of the first value that has all of the `exponent` bits, or -1.
template <typename Bits>
int64_t FindAllOnes(const Operand& tensor, Bits exponent) {
  constexpr int64_t kBlock = 256;
  const auto* values = reinterpret_cast<const Bits*>(tensor.data);
  const int64_t count = tensor.bytes() / static_cast<int64_t>(sizeof(Bits));
  int64_t first = 0;
  // The inner loop has no early exit, so that the compiler can vectorize it.
  for (Bits found = 0; first + kBlock <= count; first += kBlock) {
    for (int64_t i = 0; i < kBlock; ++i)
      found |= (values[first + i] & exponent) == exponent;
    if (found != 0) break;
  }
  for (; first < count; ++first) {
    if ((values[first] & exponent) == exponent)
      return first / (count / tensor.count);
  }
  return -1;
}

int64_t FindNotFinite(const Operand& tensor) {
  switch (PartOf(tensor.dtype)) {
    case DType::kFloat8E4M3:
      return FindAllOnes<uint8_t>(tensor, 0x7f);
    case DType::kFloat8E5M2:
      return FindAllOnes<uint8_t>(tensor, 0x7c);
    case DType::kFloat16:
      return FindAllOnes<uint16_t>(tensor, 0x7c00);
    case DType::kBFloat16:
      return FindAllOnes<uint16_t>(tensor, 0x7f80);
    case DType::kFloat32:
      return FindAllOnes<uint32_t>(tensor, 0x7f800000);
    case DType::kFloat64:
      return FindAllOnes<uint64_t>(tensor, uint64_t{0x7ff} << 52);
    default:
      return -1;
  }
}

// Returns the tensor index and element index of the first input value that is
// not finite, or {-1, -1} if all are finite.
Finding FindNotFinite(const KernelContext& context,
                      const OperandList& tensors) {
  for (int64_t index = 0; index < std::ssize(tensors); ++index) {
    const int64_t element =
        Reads(tensors[index].access) ? FindNotFinite(tensors[index]) : -1;
    if (element >= 0) return {index, context.first + element};
  }
  return {-1, -1};
}

absl::Status CheckFinite(const KernelContext& context,
                         const RankOperands& inputs) {
  std::vector<Finding> local;
  for (const OperandList& tensors : inputs)
    local.push_back(FindNotFinite(context, tensors));
  v1::Fault fault = MakeFault(
      v1::Fault::KIND_BAD_NUMBERS, {},
      absl::StrCat(
          "a rank's input has a NaN or an infinity",
          context.call.name.empty() ? "" : " in " + Quoted(context.call.name)));
  for (const auto& [rank, finding] : Share(context, local)) {
    if (finding[0] < 0) continue;
    fault.add_at_fault(rank);
    AddEvidence(fault, {rank},
                absl::StrCat("first at element ", finding[1], " of its tensor ",
                             finding[0]));
  }
  return fault.at_fault().empty() ? absl::OkStatus()
                                  : FaultError(context.call.op->name, fault);
}

absl::Status VerifyResults(const KernelContext& context,
                           const RankOperands& outputs) {
  std::vector<Finding> local;
  for (const OperandList& tensors : outputs) {
    XXH128_hash_t digest = {};
    for (const Operand& tensor : tensors)
      digest = XXH3_128bits_withSeed(tensor.data, tensor.bytes(),
                                     digest.low64 ^ digest.high64);
    local.push_back(std::bit_cast<Finding>(digest));
  }
  std::map<Finding, std::vector<int>> by_digest;
  for (const auto& [rank, digest] : Share(context, local))
    by_digest[digest].push_back(rank);
  if (by_digest.size() == 1) return absl::OkStatus();
  std::vector<std::vector<int>> sides;
  sides.reserve(by_digest.size());
  for (const auto& [digest, ranks] : by_digest) sides.push_back(ranks);
  v1::Fault fault = MakeFault(v1::Fault::KIND_BAD_NUMBERS, Minority(sides),
                              "the ranks got different results");
  for (const auto& [digest, ranks] : by_digest)
    AddEvidence(
        fault, ranks,
        absl::StrCat("digest ", absl::Hex(digest[0], absl::kZeroPad16)));
  return FaultError(context.call.op->name, fault);
}

absl::Status RunChecked(const Operator& op, KeySet keys, Stack& stack) {
  const KernelContext& context = ContextOf(stack);
  if (context.checks.finite && !op.tensors.empty())
    MUSTER_RETURN_IF_ERROR(CheckFinite(context, TensorsOf(stack, kInputs)));
  MUSTER_RETURN_IF_ERROR(Redispatch(op, keys, stack));
  return context.checks.results && op.same_for_all
             ? VerifyResults(context, std::get<RankOperands>(stack[0]))
             : absl::OkStatus();
}

const auto checked_fallback = Dispatcher::Global().RegisterFallback(
    DispatchKey::kChecked, RunChecked, __FILE__);

}  // namespace
}  // namespace muster
