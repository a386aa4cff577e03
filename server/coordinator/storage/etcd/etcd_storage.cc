#include "server/coordinator/storage/etcd/etcd_storage.h"

#include <deque>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/str_format.h"
#include "absl/strings/strip.h"
#include "core/base/bytes.h"
#include "core/base/status.h"
#include "core/base/text.h"
#include "server/coordinator/storage/etcd/folder_reader.h"

namespace muster {
namespace {

constexpr size_t kPieceBytes = size_t{512} << 10;
constexpr size_t kMaxRequestBytes = size_t{1200} << 10;
// etcd allows 128. Term::Write() adds one operation, and removing the log adds
// another.
constexpr int kMaxOperations = 126;

std::string Numbered(absl::string_view key, size_t number) {
  return absl::StrFormat("%s%08d", key, number);
}

size_t PiecesOf(absl::string_view bytes) {
  return (bytes.size() + kPieceBytes - 1) / kPieceBytes;
}

std::string ChecksumBytes(absl::string_view key, absl::string_view value) {
  return std::string(BytesOf(RowChecksum(key, value)));
}

class EtcdStorage final : public Storage {
 public:
  EtcdStorage(Term& term, Compactor& compactor)
      : term_(term), compactor_(compactor), keys_{term.options().prefix} {}

  bool shared() const override { return true; }

  absl::Status Load(Visit visit) override {
    absl::Status status = ReadRows(visit);
    if (!status.ok()) term_.End(status);
    return status;
  }

  absl::Status Commit(const WriteBatch& batch) override {
    if (batch.empty()) return term_.Read({}).status();
    absl::Status status = Write(batch);
    if (absl::IsResourceExhausted(status))
      return absl::ResourceExhaustedError(
          absl::StrCat("the coordinator's disk is full: ", status.message()));
    if (status.ok())
      compactor_.NoteWrite(std::exchange(written_, 0), term_.revision());
    return status;
  }

 private:
  absl::Status Damaged(absl::string_view what) const {
    return absl::DataLossError(absl::StrCat(
        "the state under ", Quoted(keys_.prefix), " in etcd: ", what));
  }

  // Loads any unfinished batch into `due_`. It writes nothing, so it also works
  // when etcd is full.
  absl::Status ReadLog() {
    EtcdEntries log;
    MUSTER_RETURN_IF_ERROR(ReadFolder(term_, keys_.log(), log));
    due_.clear();
    has_log_ = !log.empty();
    if (log.erase(keys_.sealed()) == 0) return absl::OkStatus();
    std::string bytes;
    for (const auto& [key, piece] : log) bytes += piece;
    Etcd::Transaction batch;
    if (!batch.ParseFromString(bytes)) return Damaged("its log is damaged");
    for (Etcd::Operation& operation : *batch.mutable_then())
      due_.push_back(std::move(operation));
    return absl::OkStatus();
  }

  absl::Status ReadRows(Visit visit) {
    EtcdEntries entries;
    MUSTER_RETURN_IF_ERROR(ReadFolder(term_, keys_.rows(), entries));
    MUSTER_RETURN_IF_ERROR(ReadFolder(term_, keys_.pieces(), entries));
    MUSTER_RETURN_IF_ERROR(ReadLog());
    for (const Etcd::Operation& operation : due_) {
      if (operation.has_put())
        entries[operation.put().key()] = operation.put().value();
      if (operation.has_remove()) entries.erase(operation.remove().key());
    }
    large_.clear();
    for (auto row = entries.lower_bound(keys_.rows()); row != entries.end();
         row = entries.erase(row)) {
      const std::string key = row->first.substr(keys_.rows().size());
      std::string& bytes = row->second;
      for (size_t count = 1; bytes.size() == count * kPieceBytes; ++count) {
        const auto piece =
            entries.extract(Numbered(keys_.pieces() + key, count));
        if (!piece) break;
        bytes += piece.mapped();
        large_[key] = count + 1;
      }
      const absl::string_view value =
          absl::ClippedSubstr(bytes, sizeof(int64_t));
      if (!bytes.starts_with(ChecksumBytes(key, value)))
        return Damaged(
            absl::StrCat("the stored row ", Quoted(key), " is damaged"));
      if (const absl::Status status = visit(key, value); !status.ok())
        return Damaged(status.message());
    }
    return absl::OkStatus();
  }

  void AddOperations(const RowChange& row, Etcd::Transaction& batch) {
    const std::string bytes =
        row.value.has_value() ? ChecksumBytes(row.key, *row.value) + *row.value
                              : "";
    const auto before = large_.extract(row.key);
    if (PiecesOf(bytes) > 1) large_[row.key] = PiecesOf(bytes);
    for (size_t i = 0;
         i < std::max(PiecesOf(bytes), before ? before.mapped() : 1); ++i) {
      std::string key = i == 0 ? keys_.rows() + row.key
                               : Numbered(keys_.pieces() + row.key, i);
      *batch.add_then() =
          i < PiecesOf(bytes)
              ? EtcdPut(std::move(key),
                        bytes.substr(i * kPieceBytes, kPieceBytes))
              : EtcdRemove(std::move(key));
    }
  }

  absl::Status Write(const WriteBatch& rows) {
    MUSTER_RETURN_IF_ERROR(WriteDue());
    // A transaction may change a key only once.
    absl::flat_hash_map<absl::string_view, const RowChange*> latest;
    for (const RowChange& row : rows) latest[row.key] = &row;
    Etcd::Transaction batch;
    for (const auto& [key, row] : latest) AddOperations(*row, batch);

    if (batch.then_size() > kMaxOperations ||
        batch.ByteSizeLong() > kMaxRequestBytes) {
      const std::string log = batch.SerializeAsString();
      for (size_t i = 0; i < PiecesOf(log); ++i)
        due_.push_back(EtcdPut(Numbered(keys_.log(), i),
                               log.substr(i * kPieceBytes, kPieceBytes)));
      due_.push_back(EtcdPut(keys_.sealed(), ""));
      MUSTER_RETURN_IF_ERROR(WriteDue());
      has_log_ = true;
    }
    for (Etcd::Operation& operation : *batch.mutable_then())
      due_.push_back(std::move(operation));
    return WriteDue();
  }

  absl::Status WriteDue() {
    while (!due_.empty() || has_log_) {
      Etcd::Transaction part;
      size_t bytes = 0;
      while (!due_.empty() && part.then_size() < kMaxOperations &&
             bytes + due_.front().ByteSizeLong() <= kMaxRequestBytes) {
        bytes += due_.front().ByteSizeLong();
        *part.add_then() = std::move(due_.front());
        due_.pop_front();
      }
      if (due_.empty() && std::exchange(has_log_, false))
        *part.add_then()->mutable_remove() = EtcdFolder(keys_.log());
      written_ += bytes;
      MUSTER_RETURN_IF_ERROR(term_.Write(std::move(part)));
    }
    return absl::OkStatus();
  }

  Term& term_;
  Compactor& compactor_;
  const EtcdKeys keys_;
  // The number of pieces of each row that has more than one.
  absl::flat_hash_map<std::string, size_t> large_;
  // The operations that remain to be written, and whether a log must be removed
  // after them.
  std::deque<Etcd::Operation> due_;
  bool has_log_ = false;
  // The bytes written that have not yet been reported to the compactor.
  size_t written_ = 0;
};

}  // namespace

std::unique_ptr<Storage> OpenEtcdStorage(Term& term, Compactor& compactor) {
  return std::make_unique<EtcdStorage>(term, compactor);
}

}  // namespace muster
