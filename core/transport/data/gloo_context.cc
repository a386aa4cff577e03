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
      "the algorithm needs more than Muster's transport offers");
}

// The algorithms only check that a pair exists.
class NominalPair final : public transport::Pair {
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
  Buffer(TcpTransport& links, void* data, size_t bytes)
      : UnboundBuffer(data, bytes), links_(links) {}
  // An exception can leave transfers that still point here.
  ~Buffer() override {
    if (pending_ > 0) links_.Abort();
  }

  void send(int peer, uint64_t slot, size_t offset, size_t bytes) override {
    links_.Send(Start(peer, slot, offset, bytes, sent_));
  }
  void recv(int peer, uint64_t slot, size_t offset, size_t bytes) override {
    links_.Receive(Start(peer, slot, offset, bytes, received_));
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
  void abortWaitSend() override { links_.Abort(); }
  void abortWaitRecv() override { links_.Abort(); }

 private:
  TcpTransport::Transfer Start(int peer, uint64_t slot, size_t offset,
                               size_t bytes, std::deque<int>& done) {
    if (bytes == kUnspecifiedByteCount) bytes = size - offset;
    // Gloo lets the empty part of a short array start past its end.
    if (bytes == 0) offset = 0;
    if (offset > size || bytes > size - offset)
      throw std::out_of_range("a transfer exceeds its buffer");
    ++pending_;
    return {peer, slot, static_cast<std::byte*>(ptr) + offset, bytes, &done};
  }

  // Throws, since the algorithms ignore a `false`.
  bool Wait(std::deque<int>& done, int* peer) {
    if (const absl::Status status = links_.Await(done); !status.ok())
      throw std::runtime_error(std::string(status.message()));
    if (peer != nullptr) *peer = done.front();
    done.pop_front();
    --pending_;
    return true;
  }

  TcpTransport& links_;
  std::deque<int> sent_;
  std::deque<int> received_;
  int pending_ = 0;
};

class TransportContext final : public transport::Context {
 public:
  TransportContext(int self, int workers, TcpTransport& links)
      : Context(self, workers), links_(links) {
    setTimeout(std::chrono::milliseconds::zero());
  }

  std::unique_ptr<transport::Pair>& getPair(int) override { return pair_; }
  std::unique_ptr<transport::Pair>& createPair(int) override { return pair_; }
  std::unique_ptr<transport::UnboundBuffer> createUnboundBuffer(
      void* data, size_t bytes) override {
    return std::make_unique<Buffer>(links_, data, bytes);
  }

 private:
  TcpTransport& links_;
  std::unique_ptr<transport::Pair> pair_ = std::make_unique<NominalPair>();
};

class GlooContext final : public gloo::Context {
 public:
  GlooContext(int self, int workers, TcpTransport& links)
      : Context(self, workers) {
    transportContext_ =
        std::make_shared<TransportContext>(self, workers, links);
  }
};

}  // namespace

std::shared_ptr<gloo::Context> MakeGlooContext(int rank, int size,
                                               TcpTransport& links) {
  return std::make_shared<GlooContext>(rank, size, links);
}

}  // namespace muster
