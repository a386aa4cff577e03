// A rank's ring, as the worker's end of the channel reads it. The first 8 bytes
// are the write position, and the rest what the ring holds.

#include <algorithm>
#include <cstring>

#include "core/base/bytes.h"
#include "server/worker/ranks/shm/rank_channel.h"
#include "tests/fuzz/samples.h"
#include "tests/fuzz/target.h"

namespace muster {

std::vector<std::string> Seeds() {
  std::vector<std::string> seeds;
  for (const v1::BoxedCall& message : SampleCalls()) {
    const Call call = ReadCall(message, 0, 2).value();
    Placements placements;
    for (int64_t i = 0; i < std::ssize(call.operands); ++i)
      placements.push_back({Placement::kArena, 64 * i});
    std::string descriptor;
    EncodeDescriptor(0, call, placements, {{{"k", "v"}}, "", "a.cc", 3},
                     descriptor);
    RecordBuffer records;
    records.Add(kSubmitRecord, descriptor);
    seeds.push_back(absl::StrCat(BytesOf(uint64_t{records.bytes().size()}),
                                 records.bytes()));
  }
  return seeds;
}

bool Decode(absl::string_view bytes) {
  static const SharedMemory* const memory =
      SharedMemory::Create(sizeof(Channel), SharedMemory::Pages::kOnFirstUse)
          ->release();
  Channel& shared = *reinterpret_cast<Channel*>(memory->data());
  ByteReader reader(bytes.substr(0, Ring::kBytes));
  shared.to_worker.written = reader.Get<uint64_t>();
  std::memset(shared.to_worker.bytes, 0, Ring::kBytes);
  std::copy(reader.rest().begin(), reader.rest().end(), shared.to_worker.bytes);

  const Fd no_socket;
  const std::unique_ptr<RankChannel> channel =
      RankChannel::Open(memory->fd(), no_socket).value();
  for (int taken = 0;; ++taken) {
    bool progress = false;
    const auto record = channel->NextDescriptor(progress);
    if (!record.ok() || !record->has_value()) return record.ok() && taken > 0;
    absl::StatusOr<Descriptor> descriptor = DecodeDescriptor(**record);
    if (!descriptor.ok()) return false;
    const auto submission = channel->Bind(*std::move(descriptor), 0, 2);
    if (!submission.ok() || (*submission)->signature.ToString().empty())
      return false;
    // What a kernel may touch must lie in the arena.
    const std::byte* const arena_end = channel->window();
    for (const Operand& operand : (*submission)->call.operands) {
      if (operand.stager == nullptr &&
          (operand.data < arena_end - sizeof(shared.arena) ||
           operand.bytes() > arena_end - operand.data))
        std::abort();
    }
  }
}

}  // namespace muster
