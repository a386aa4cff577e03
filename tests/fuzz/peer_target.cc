// All that one worker reads from another: a handshake, then the frames of the
// control lane. The first byte picks the call that this worker has made, for
// which envelopes then come.

#include <sys/socket.h>
#include <unistd.h>

#include "core/base/bytes.h"
#include "core/base/records.h"
#include "core/transport/control/agreement.h"
#include "core/transport/control/peer_port.h"
#include "core/transport/control/transfer_frame.h"
#include "core/transport/handshake.h"
#include "google/protobuf/stubs/logging.h"
#include "tests/fuzz/samples.h"
#include "tests/fuzz/target.h"

namespace muster {
namespace {

// One of two workers with a rank each, which has started to agree on a sample
// call.
struct Side {
  Side(int self, size_t sample)
      : layout{{0, 1}, {{0}, {1}}, self},
        agreement(self, 2,
                  [this](int, absl::string_view head, absl::string_view tail) {
                    sent.Add(kEnvelopeFrame, head, tail);
                  }) {
    static const auto* const calls =
        new std::vector<v1::BoxedCall>(SampleCalls());
    parts[0] = Hold((*calls)[sample % calls->size()], self, setting);
    work.emplace(setting, 0, parts);
    agreement.Start(work->digest(), true, [this](std::string& payload) {
      work->AppendPayload(payload);
    });
  }

  bool TakeEnvelope(absl::string_view envelope) {
    const bool was_done = agreement.done();
    if (!agreement.Receive(1, envelope).ok()) return false;
    if (was_done || !agreement.done()) return true;
    if (!agreement.agreed() || !work->Plan(agreement.payloads()).ok() ||
        work->keys().Has(DispatchKey::kGloo))
      return false;
    work->Execute();
    return work->result().ok();
  }

  const Layout layout;
  const WorkSetting setting = SettingFor(layout);
  RecordBuffer sent;
  Agreement agreement;
  std::unique_ptr<Submission> parts[1];
  std::optional<AsyncWork> work;
};

bool TakeFrame(Side& side, const Record& record) {
  if (record.type == kEnvelopeFrame) return side.TakeEnvelope(record.body);
  if (record.type == kMessageFrame)
    return wire::v1::PeerMessage().ParseFromArray(
        record.body.data(), static_cast<int>(record.body.size()));
  const absl::StatusOr<TransferFrame> frame =
      TransferFrame::Decode(record.body, 2);
  if (record.type != kTransferFrame || !frame.ok()) return false;
  ByteReader offer(frame->body);
  return frame->header.kind != TransferFrame::kOffer || ReadType(offer).ok();
}

}  // namespace

std::vector<std::string> Seeds() {
  PeerDirectory directory = {.peers = {{"127.0.0.1:1", "incarnation"}}};
  directory.identity.set_job("job");
  wire::v1::PeerMessage notice;
  notice.mutable_notice()->mutable_fault()->add_at_fault(1);
  std::string type;
  ByteWriter writer(type);
  WriteType({.shape = {2, 3}}, writer);

  std::vector<std::string> seeds;
  for (size_t sample = 0; sample < SampleCalls().size(); ++sample) {
    Side other(1, sample);
    other.sent.Add(kMessageFrame, notice.SerializeAsString());
    other.sent.Add(kTransferFrame,
                   BytesOf(TransferFrame::Header{TransferFrame::kOffer}), type);
    seeds.push_back(absl::StrCat(
        std::string(1, static_cast<char>(sample)),
        directory.EncodeHandshake(0, wire::v1::Handshake::LANE_CONTROL),
        other.sent.bytes()));
  }
  return seeds;
}

bool Decode(absl::string_view bytes) {
  const google::protobuf::LogSilencer silencer;
  char rest[1 << 16];
  int ends[2];
  if (bytes.size() < 2 || bytes.size() > sizeof(rest) ||
      socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends) != 0)
    return false;
  const Fd caller(ends[0]);
  Stream stream{Fd(ends[1])};
  if (write(caller.get(), bytes.data() + 1, bytes.size() - 1) < 0 ||
      !HandshakeReader().Read(stream).value_or(std::nullopt).has_value())
    return false;

  RecordBuffer frames;
  frames.AddBytes({rest, stream.Read({{rest, sizeof(rest)}}).value()});
  Side side(0, static_cast<uint8_t>(bytes[0]));
  while (!frames.empty()) {
    const std::optional<Record> record =
        frames.Next(sizeof(rest)).value_or(std::nullopt);
    if (!record.has_value() || !TakeFrame(side, *record)) return false;
  }
  return side.work->completed();
}

}  // namespace muster
