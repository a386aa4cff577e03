#include "core/transport/data/gloo_context.h"

#include <chrono>
#include <deque>
#include <stdexcept>
#include <string>
#include <vector>

#include "gloo/context.h"
#include "gloo/transport/context.h"

namespace muster {
namespace {

namespace transport = gloo::transport;

[[noreturn]] void Unsupported() {
  throw std::logic_error(
      "the Gloo algorithm uses a feature that Muster's transport does not "
      "support");
}

// A placeholder. Gloo's algorithms only check that a pair exists, and never use
// it.
class PlaceholderPair final : public transport::Pair {
 public:
  const transport::Address& address() const override { Unsupported(); }
  void connect(const std::vector<char>&) override { Unsupported(); }
  void close() override {}
  void setSync(bool, bool) override { Unsupported(); }
  std::unique_ptr<transport::Buffer> createSendBuffer(int, void*,
                                                      size_t) override {
    Unsupported();
  }
  std::unique_ptr<transport::Buffer> createRecvBuffer(int, void*,
                                                      size_t) override {
    Unsupported();
  }
  void send(transport::UnboundBuffer*, uint64_t, size_t, size_t) override {
    Unsupported();
  }
  void recv(transport::UnboundBuffer*, uint64_t, size_t, size_t) override {
    Unsupported();
  }
};

class Buffer final : public transport::UnboundBuffer {
 public:
  Buffer(DataTransport& data_transport, void* data, size_t bytes)
      : UnboundBuffer(data, bytes), data_transport_(data_transport) {}
  // After an exception, unfinished messages can still point to this buffer.
  ~Buffer() override {
    if (pending_ > 0) data_transport_.Abort();
  }

  void send(int peer, uint64_t slot, size_t offset, size_t bytes) override {
    data_transport_.Send(Start(peer, slot, offset, bytes, sent_));
  }
  void recv(int peer, uint64_t slot, size_t offset, size_t bytes) override {
    data_transport_.Receive(Start(peer, slot, offset, bytes, received_));
  }
  void recv(std::vector<int>, uint64_t, size_t, size_t) override {
    Unsupported();
  }

  bool waitSend(int* peer, std::chrono::milliseconds) override {
    return Wait(sent_, peer);
  }
  bool waitRecv(int* peer, std::chrono::milliseconds) override {
    return Wait(received_, peer);
  }
  void abortWaitSend() override { data_transport_.Abort(); }
  void abortWaitRecv() override { data_transport_.Abort(); }

 private:
  DataTransport::Message Start(int peer, uint64_t slot, size_t offset,
                               size_t bytes, std::deque<int>& done) {
    if (bytes == kUnspecifiedByteCount) bytes = size - offset;
    // Gloo lets the empty part of a short array start past its end.
    if (bytes == 0) offset = 0;
    if (offset > size || bytes > size - offset)
      throw std::out_of_range("a message exceeds its buffer");
    ++pending_;
    return {peer, slot, static_cast<std::byte*>(ptr) + offset, bytes, &done};
  }

  // Throws on failure, because Gloo's algorithms ignore a result of `false`.
  bool Wait(std::deque<int>& done, int* peer) {
    if (const absl::Status status = data_transport_.Await(done); !status.ok())
      throw std::runtime_error(std::string(status.message()));
    if (peer != nullptr) *peer = done.front();
    done.pop_front();
    --pending_;
    return true;
  }

  DataTransport& data_transport_;
  std::deque<int> sent_;
  std::deque<int> received_;
  int pending_ = 0;
};

class TransportContext final : public transport::Context {
 public:
  TransportContext(int self, int workers, DataTransport& data_transport)
      : Context(self, workers), data_transport_(data_transport) {
    setTimeout(std::chrono::milliseconds::zero());
  }

  std::unique_ptr<transport::Pair>& getPair(int) override { return pair_; }
  std::unique_ptr<transport::Pair>& createPair(int) override { return pair_; }
  std::unique_ptr<transport::UnboundBuffer> createUnboundBuffer(
      void* data, size_t bytes) override {
    return std::make_unique<Buffer>(data_transport_, data, bytes);
  }

 private:
  DataTransport& data_transport_;
  std::unique_ptr<transport::Pair> pair_ = std::make_unique<PlaceholderPair>();
};

class GlooContext final : public gloo::Context {
 public:
  GlooContext(int self, int workers, DataTransport& data_transport)
      : Context(self, workers) {
    transportContext_ =
        std::make_shared<TransportContext>(self, workers, data_transport);
  }
};

}  // namespace

std::shared_ptr<gloo::Context> MakeGlooContext(int rank, int size,
                                               DataTransport& data_transport) {
  return std::make_shared<GlooContext>(rank, size, data_transport);
}

}  // namespace muster
