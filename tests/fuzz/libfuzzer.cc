// libFuzzer's entry points. The last argument is the corpus, which gets the
// seeds.

#include <cstdint>
#include <fstream>

#include "tests/fuzz/target.h"

// NOLINTNEXTLINE(readability-non-const-parameter): libFuzzer's signature.
extern "C" int LLVMFuzzerInitialize(int* argc, char*** argv) {
  for (int i = 0; const std::string& seed : muster::Seeds())
    std::ofstream(std::string((*argv)[*argc - 1]) + "/seed-" +
                  std::to_string(i++))
        << seed;
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  muster::Decode({reinterpret_cast<const char*>(data), size});
  return 0;
}
