#include "examples/fashion_mnist.h"

#include <zlib.h>

#include <algorithm>
#include <memory>

#include "core/base/status.h"

namespace example {
namespace {

// The bytes of a compressed IDX file after its header, which has a word for the
// type and one for each dimension.
absl::StatusOr<std::vector<uint8_t>> ReadIdx(const std::string& path,
                                             int dimensions) {
  const std::unique_ptr<gzFile_s, int (*)(gzFile)> file(
      gzopen(path.c_str(), "rb"), gzclose);
  if (file == nullptr) return muster::SystemError("cannot read ", path);
  gzseek(file.get(), z_off_t{4} * (1 + dimensions), SEEK_SET);
  std::vector<uint8_t> bytes;
  uint8_t chunk[1 << 16];
  for (int got; (got = gzread(file.get(), chunk, sizeof(chunk))) > 0;)
    bytes.insert(bytes.end(), chunk, chunk + got);
  return bytes;
}

}  // namespace

absl::StatusOr<Dataset> Dataset::Load(const std::string& folder,
                                      const std::string& part) {
  const std::string stem = absl::StrCat(folder, "/", part);
  Dataset data;
  MUSTER_ASSIGN_OR_RETURN(data.pixels,
                          ReadIdx(stem + "-images-idx3-ubyte.gz", 3));
  MUSTER_ASSIGN_OR_RETURN(data.labels,
                          ReadIdx(stem + "-labels-idx1-ubyte.gz", 1));
  if (data.size() == 0 || data.pixels.size() != data.size() * kPixels ||
      *std::max_element(data.labels.begin(), data.labels.end()) >= kClasses) {
    return muster::Invalid("the files ", stem,
                           "-* are not Fashion-MNIST's images and labels");
  }
  return data;
}

}  // namespace example
