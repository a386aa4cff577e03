#include "core/transport/control/agreement.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <utility>

#include "core/base/bytes.h"
#include "core/base/status.h"

namespace muster {

Agreement::Agreement(int self, int workers, Sender send)
    : self_(self),
      workers_(workers),
      rounds_(
          static_cast<int>(std::bit_width(static_cast<unsigned>(workers - 1)))),
      send_(std::move(send)),
      round_(rounds_),
      payloads_(workers) {
  for (auto& rounds : inbox_) rounds.resize(rounds_);
  // Reserving moves the string's data to the heap, where it is aligned.
  blocks_.reserve(64);
}

int Agreement::BlocksIn(int round) const {
  return std::min(1 << round, workers_ - (1 << round));
}

void Agreement::Start(const Digest& digest, bool agreed,
                      const std::function<void(std::string&)>& append_payload,
                      const Origins& origins) {
  ++sequence_number_;
  round_ = 0;
  digest_ = digest;
  origins_ = origins;
  agreed_ = agreed && !origins.conflict();
  if (done()) return;
  blocks_.assign(sizeof(uint64_t), '\0');
  if (agreed_) append_payload(blocks_);
  const uint64_t length = blocks_.size() - sizeof(length);
  std::memcpy(blocks_.data(), &length, sizeof(length));
  ends_.assign(1, blocks_.size());
  SendRound();
  Advance();
}

void Agreement::SendRound() {
  const Header header = {sequence_number_, digest_, origins_,
                         static_cast<uint32_t>(round_), agreed_};
  const size_t bytes = agreed_ ? ends_[BlocksIn(round_) - 1] : 0;
  send_((self_ - (1 << round_) + workers_) % workers_, BytesOf(header),
        absl::string_view(blocks_).substr(0, bytes));
}

absl::Status Agreement::Receive(int peer, absl::string_view envelope) {
  ByteReader reader(envelope);
  const auto header = reader.Get<Header>();
  if (!reader.ok() || header.round >= static_cast<uint32_t>(rounds_))
    return Invalid("it sent a malformed envelope");
  const int round = static_cast<int>(header.round);
  for (int left = header.agreed != 0 ? BlocksIn(round) : 0; left > 0; --left) {
    if (reader.Take(reader.Get<uint64_t>()).size() % 8 != 0)
      return Invalid("it sent a misaligned payload");
  }
  if (!reader.done()) return Invalid("it sent a malformed envelope");

  const bool due =
      header.sequence_number == sequence_number_ + 1 ||
      (header.sequence_number == sequence_number_ && round >= round_);
  std::string& slot = inbox_[header.sequence_number & 1][round];
  if (!due || !slot.empty() || peer != (self_ + (1 << round)) % workers_)
    return Invalid("it sent an envelope out of turn");
  slot.assign(envelope.data(), envelope.size());
  if (!done()) Advance();
  return absl::OkStatus();
}

void Agreement::Merge(absl::string_view envelope) {
  ByteReader reader(envelope);
  const auto header = reader.Get<Header>();
  origins_.Merge(header.origins);
  agreed_ = agreed_ && header.agreed != 0 && header.digest == digest_ &&
            !origins_.conflict();
  if (!agreed_) return;
  blocks_.append(reader.rest().data(), reader.rest().size());
  while (!reader.done()) {
    reader.Take(reader.Get<uint64_t>());
    ends_.push_back(blocks_.size() - reader.rest().size());
  }
}

void Agreement::Advance() {
  while (!done()) {
    std::string& envelope = inbox_[sequence_number_ & 1][round_];
    if (envelope.empty()) return;
    Merge(envelope);
    envelope.clear();
    if (++round_ < rounds_) SendRound();
  }
  for (int i = 0; agreed_ && i < workers_; ++i) {
    const size_t start = (i == 0 ? 0 : ends_[i - 1]) + sizeof(uint64_t);
    payloads_[(self_ + i) % workers_] =
        absl::string_view(blocks_).substr(start, ends_[i] - start);
  }
}

}  // namespace muster
