#include "core/ops/operand.h"

#include "core/base/status.h"

namespace muster {

void WriteType(const Operand& tensor, ByteWriter& writer) {
  writer.Put(tensor.dtype);
  writer.Put(static_cast<uint8_t>(tensor.shape.size()));
  for (const int64_t extent : tensor.shape) writer.Put(extent);
}

absl::StatusOr<Operand> ReadType(ByteReader& reader) {
  Operand tensor = {.dtype = reader.Get<DType>()};
  for (int left = reader.Get<uint8_t>(); left > 0 && reader.ok(); --left)
    tensor.shape.push_back(reader.Get<int64_t>());
  if (!reader.ok()) return Invalid("a tensor's shape is cut short");
  MUSTER_ASSIGN_OR_RETURN(tensor.count,
                          CountElements(tensor.dtype, tensor.shape));
  return tensor;
}

}  // namespace muster
