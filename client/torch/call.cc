#include "client/torch/call.h"

#include <algorithm>
#include <numeric>
#include <utility>

namespace muster::adapter {
namespace {

// 0 for a dtype that Muster does not know.
int64_t KnownDtype(c10::ScalarType type) {
  switch (type) {
    case at::kBool:
      return MUSTER_BOOL;
    case at::kChar:
      return MUSTER_INT8;
    case at::kByte:
      return MUSTER_UINT8;
    case at::kShort:
      return MUSTER_INT16;
    case at::kUInt16:
      return MUSTER_UINT16;
    case at::kInt:
      return MUSTER_INT32;
    case at::kUInt32:
      return MUSTER_UINT32;
    case at::kLong:
      return MUSTER_INT64;
    case at::kUInt64:
      return MUSTER_UINT64;
    case at::kHalf:
      return MUSTER_FLOAT16;
    case at::kBFloat16:
      return MUSTER_BFLOAT16;
    case at::kFloat:
      return MUSTER_FLOAT32;
    case at::kDouble:
      return MUSTER_FLOAT64;
    case at::kFloat8_e4m3fn:
      return MUSTER_FLOAT8_E4M3FN;
    case at::kFloat8_e5m2:
      return MUSTER_FLOAT8_E5M2;
    case at::kComplexFloat:
      return MUSTER_COMPLEX64;
    case at::kComplexDouble:
      return MUSTER_COMPLEX128;
    default:
      return 0;
  }
}

// Other dtypes can still be moved, as unsigned integers of their size.
int64_t DtypeOf(const at::Tensor& tensor) {
  if (const int64_t known = KnownDtype(tensor.scalar_type()); known != 0)
    return known;
  switch (tensor.element_size()) {
    case 1:
      return MUSTER_UINT8;
    case 2:
      return MUSTER_UINT16;
    case 4:
      return MUSTER_UINT32;
    default:
      return MUSTER_UINT64;
  }
}

bool RowsDivide(const at::Tensor& tensor, int ranks) {
  return tensor.dim() > 0 && tensor.size(0) % ranks == 0;
}

void CheckSplit(const Operands& operands, const at::Tensor& tensor, int ranks) {
  if (operands.split == Operands::kEqualParts)
    TORCH_CHECK_VALUE(tensor.numel() % ranks == 0, "a tensor of ",
                      tensor.numel(), " elements cannot be split into ", ranks,
                      " equal parts");
  if (operands.split != Operands::kRows) return;
  const std::vector<int64_t>& rows = operands.rows;
  TORCH_CHECK_VALUE(std::ssize(rows) == ranks, "there are ", rows.size(),
                    " split sizes, but the group has ", ranks, " ranks");
  const int64_t total = tensor.size(0);
  TORCH_CHECK_VALUE(
      std::ranges::all_of(
          rows, [&](int64_t count) { return count >= 0 && count <= total; }) &&
          std::reduce(rows.begin(), rows.end()) == total,
      "the split sizes ", c10::IntArrayRef(rows),
      " do not add up to the tensor's ", total, " rows");
}

// Describes tensors to the C ABI.
class TensorTable {
 public:
  void Add(const Operands& operands, int ranks) {
    for (const at::Tensor& tensor : operands.tensors) {
      keeps_ones_ = operands.split == Operands::kExact;
      if (operands.split == Operands::kWhole && tensor.numel() == 0) {
        AddPart(tensor, 0, {0}, {1});
      } else if (operands.split == Operands::kWhole || keeps_ones_) {
        AddPart(tensor, 0, tensor.sizes(), tensor.strides());
      } else if (operands.split == Operands::kRows) {
        AddRows(tensor, operands.rows);
      } else if (operands.split == Operands::kEqualParts &&
                 RowsDivide(tensor, ranks)) {
        AddRows(tensor, std::vector<int64_t>(ranks, tensor.size(0) / ranks));
      } else {
        const int parts = operands.split == Operands::kFlat ? 1 : ranks;
        const int64_t count = tensor.numel() / parts;
        for (int part = 0; part < parts; ++part)
          AddPart(tensor, part * count, {count}, {1});
      }
    }
  }

  int64_t size() const { return std::ssize(tensors_); }

  // Valid until the next Add().
  const muster_tensor* Finish() {
    int64_t offset = 0;
    for (muster_tensor& tensor : tensors_) {
      tensor.shape = &shapes_[offset];
      tensor.strides = &strides_[offset];
      offset += tensor.dimensions;
    }
    return tensors_.data();
  }

 private:
  void AddRows(const at::Tensor& tensor, c10::IntArrayRef rows) {
    at::DimVector shape(tensor.sizes());
    int64_t first = 0;
    for (const int64_t count : rows) {
      shape[0] = count;
      AddPart(tensor, first * tensor.stride(0), shape, tensor.strides());
      first += count;
    }
  }

  // Dimensions of size 1 are left out. Gloo lets ranks differ in them, as a
  // scalar and a tensor of shape [1] do, and that is harmless.
  void AddPart(const at::Tensor& tensor, int64_t offset, c10::IntArrayRef shape,
               c10::IntArrayRef strides) {
    const size_t before = shapes_.size();
    for (size_t d = 0; d < shape.size(); ++d) {
      if (shape[d] == 1 && !keeps_ones_) continue;
      shapes_.push_back(shape[d]);
      strides_.push_back(strides[d]);
    }
    if (shapes_.size() == before) {
      shapes_.push_back(1);
      strides_.push_back(1);
    }
    char* data = tensor.numel() == 0 ? nullptr
                                     : static_cast<char*>(tensor.data_ptr()) +
                                           offset * tensor.element_size();
    tensors_.push_back(
        {data, DtypeOf(tensor), static_cast<int64_t>(shapes_.size() - before)});
  }

  bool keeps_ones_ = false;
  c10::SmallVector<muster_tensor, 8> tensors_;
  c10::SmallVector<int64_t, 16> shapes_;
  c10::SmallVector<int64_t, 16> strides_;
};

// The addresses from a tensor's first byte to just after its last. A sparse
// tensor gets new memory when it is written, so its object stands for it.
std::pair<uintptr_t, uintptr_t> ExtentOf(const at::Tensor& tensor) {
  if (tensor.is_sparse()) {
    const auto object =
        reinterpret_cast<uintptr_t>(tensor.unsafeGetTensorImpl());
    return {object, object + 1};
  }
  if (tensor.numel() == 0) return {};
  int64_t elements = 1;
  for (int64_t d = 0; d < tensor.dim(); ++d)
    elements += (tensor.size(d) - 1) * tensor.stride(d);
  const auto first = reinterpret_cast<uintptr_t>(tensor.const_data_ptr());
  return {first, first + elements * tensor.element_size()};
}

template <typename Predicate>
bool AnyTensor(const Call& call, Predicate predicate) {
  return std::ranges::any_of(call.inputs.tensors, predicate) ||
         std::ranges::any_of(call.outputs.tensors, predicate);
}

}  // namespace

bool Operands::NeedsContiguous(const at::Tensor& tensor, int ranks) const {
  return (split == kFlat ||
          (split == kEqualParts && !RowsDivide(tensor, ranks))) &&
         !tensor.is_contiguous();
}

void Call::Check(int ranks) const {
  for (const Operands* operands : {&inputs, &outputs}) {
    for (const at::Tensor& tensor : operands->tensors) {
      TORCH_CHECK_VALUE(tensor.is_cpu(),
                        "Muster runs on CPU tensors, and this one is on ",
                        tensor.device());
      TORCH_CHECK_VALUE(tensor.layout() == at::kStrided ||
                            std::string_view(op) == "sparse_allreduce",
                        "only all_reduce takes a sparse tensor, and only one "
                        "in COO form; this is ",
                        tensor.layout());
      TORCH_CHECK_VALUE(
          !tensor.is_quantized() &&
              (reduce_op == 0 || KnownDtype(tensor.scalar_type()) != 0),
          "Muster cannot ", reduce_op == 0 ? "move " : "reduce ",
          tensor.scalar_type());
      if (tensor.is_sparse()) continue;
      // FSDP frees the storage of tensors that keep their shape.
      const auto [first, end] = ExtentOf(tensor);
      TORCH_CHECK_VALUE(
          end == first ||
              end - reinterpret_cast<uintptr_t>(tensor.storage().data()) <=
                  tensor.storage().nbytes(),
          "a tensor of shape ", tensor.sizes(), " has a storage of only ",
          tensor.storage().nbytes(), " bytes");
      CheckSplit(*operands, tensor, ranks);
    }
  }
}

muster_error* Call::Submit(const muster_group* group,
                           const Operands& actual_inputs,
                           const Operands& actual_outputs, uint64_t origin_id,
                           bool reordered, muster_work** work) const {
  const auto ranks = static_cast<int>(muster_group_size(group));
  TensorTable table;
  table.Add(actual_inputs, ranks);
  const int64_t input_count = table.size();
  table.Add(actual_outputs, ranks);
  const muster_tensor* tensors = table.Finish();
  const muster_call call = {.struct_size = sizeof(call),
                            .op = op,
                            .inputs = tensors,
                            .input_count = input_count,
                            .outputs = tensors + input_count,
                            .output_count = table.size() - input_count,
                            .arguments = arguments.data(),
                            .argument_count = std::ssize(arguments),
                            .reduce_op = reduce_op,
                            .timeout = timeout,
                            .name = name.c_str(),
                            .file = site.file,
                            .line = site.line,
                            .origin_id = origin_id,
                            .reordered = reordered ? 1 : 0};
  return muster_submit(group, &call, work);
}

bool Call::Uses(const Tensors& tensors) const {
  return std::ranges::any_of(tensors, [&](const at::Tensor& theirs) {
    const auto extent = ExtentOf(theirs);
    return AnyTensor(*this, [&](const at::Tensor& ours) {
      const auto [first, end] = ExtentOf(ours);
      return first < extent.second && extent.first < end;
    });
  });
}

}  // namespace muster::adapter
