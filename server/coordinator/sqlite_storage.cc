#include <sqlite3.h>

#include <filesystem>
#include <utility>

#include <unistd.h>
#include <cerrno>

#include "core/base/status.h"
#include "core/base/text.h"
#include "server/coordinator/storage.h"
#include "server/serving/file_lock.h"

namespace muster {
namespace {

// "Must", in the header of the database.
constexpr int kApplicationId = 0x4d757374;

using Statement =
    std::unique_ptr<sqlite3_stmt, decltype([](sqlite3_stmt* statement) {
                      sqlite3_finalize(statement);
                    })>;

class SqliteStorage final : public Storage {
 public:
  SqliteStorage(Fd lock, std::string path)
      : lock_(std::move(lock)), path_(std::move(path)) {}
  ~SqliteStorage() override { sqlite3_close_v2(database_); }

  absl::Status Open() {
    std::error_code ignored;
    if (lseek(lock_.get(), 0, SEEK_END) > 0 &&
        (std::filesystem::file_size(path_, ignored) == 0 || ignored))
      return Damaged(
          "it has been in use, and now is empty or missing; to start anew, "
          "remove its folder");
    const bool has_log = std::filesystem::exists(path_ + "-wal", ignored);
    if (sqlite3_open(path_.c_str(), &database_) != SQLITE_OK) return Error();
    // Closing would merge the log into a database that may yet be refused.
    sqlite3_db_config(database_, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE,
                      has_log ? 1 : 0, nullptr);
    MUSTER_ASSIGN_OR_RETURN(const int application,
                            Number("PRAGMA application_id"));
    MUSTER_ASSIGN_OR_RETURN(const int tables,
                            Number("SELECT count(*) FROM sqlite_schema"));
    if (tables == 0) return absl::OkStatus();
    if (application != kApplicationId)
      return absl::FailedPreconditionError(Quoted(path_) +
                                           " is not Muster's database");
    MUSTER_ASSIGN_OR_RETURN(version_, Number("PRAGMA user_version"));
    if (version_ < 1 || version_ > kStorageVersion) {
      return absl::FailedPreconditionError(absl::StrCat(
          Quoted(path_), " has format version ", version_,
          ", and this Muster reads up to version ", kStorageVersion));
    }
    MUSTER_ASSIGN_OR_RETURN(
        const int flaws, Number("SELECT count(*) FROM pragma_integrity_check "
                                "WHERE integrity_check != 'ok'"));
    return flaws == 0 ? absl::OkStatus() : Damaged("its pages are damaged");
  }

  absl::Status Load(Visit visit) override {
    if (version_ > 0) MUSTER_RETURN_IF_ERROR(Read(visit));
    return put_ == nullptr ? PrepareToWrite() : absl::OkStatus();
  }

  absl::Status Commit(const WriteBatch& batch) override {
    absl::Status status = Execute("BEGIN");
    for (auto row = batch.begin(); status.ok() && row != batch.end(); ++row)
      status = Change(*row);
    if (status.ok()) status = Execute("COMMIT");
    if (!status.ok()) Execute("ROLLBACK").IgnoreError();
    return status;
  }

 private:
  absl::Status Error() const {
    const int code = sqlite3_errcode(database_);
    const int cause = code == SQLITE_IOERR ? errno : 0;
    if (code == SQLITE_FULL || cause == ENOSPC || cause == EDQUOT ||
        cause == EFBIG)
      return absl::ResourceExhaustedError(
          absl::StrCat("the coordinator's disk is full: database ",
                       Quoted(path_), " cannot grow"));
    return absl::UnavailableError(absl::StrCat("database ", Quoted(path_), ": ",
                                               sqlite3_errmsg(database_)));
  }

  absl::Status Damaged(absl::string_view what) const {
    return absl::DataLossError(
        absl::StrCat("database ", Quoted(path_), ": ", what));
  }

  absl::Status Read(Visit visit) {
    MUSTER_ASSIGN_OR_RETURN(const Statement select,
                            Prepare("SELECT * FROM state ORDER BY key"));
    const auto column = [&](int index) {
      const auto* bytes =
          static_cast<const char*>(sqlite3_column_blob(select.get(), index));
      return absl::string_view(bytes,
                               sqlite3_column_bytes(select.get(), index));
    };
    int result;
    while ((result = sqlite3_step(select.get())) == SQLITE_ROW) {
      // The rows that version 1 wrote have no checksum.
      if (sqlite3_column_type(select.get(), 2) != SQLITE_NULL &&
          sqlite3_column_int64(select.get(), 2) !=
              RowChecksum(column(0), column(1)))
        return Damaged(
            absl::StrCat("the stored row ", Quoted(column(0)), " is damaged"));
      if (const absl::Status status = visit(column(0), column(1)); !status.ok())
        return Damaged(status.message());
    }
    return result == SQLITE_DONE ? absl::OkStatus() : Error();
  }

  absl::Status PrepareToWrite() {
    sqlite3_db_config(database_, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 0, nullptr);
    MUSTER_RETURN_IF_ERROR(
        Execute("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL"));
    // From each version to the next.
    constexpr const char* kUpgrades[kStorageVersion] = {
        "CREATE TABLE state (key BLOB PRIMARY KEY, value BLOB NOT NULL)",
        "ALTER TABLE state ADD COLUMN checksum INTEGER"};
    for (; version_ < kStorageVersion; ++version_) {
      MUSTER_RETURN_IF_ERROR(Execute(
          absl::StrCat("BEGIN; ", kUpgrades[version_],
                       "; PRAGMA application_id = ", kApplicationId,
                       "; PRAGMA user_version = ", version_ + 1, "; COMMIT")));
    }
    // From now on the folder must have a database.
    if (ftruncate(lock_.get(), 1) != 0)
      return SystemError("cannot mark the folder of ", Quoted(path_));
    MUSTER_ASSIGN_OR_RETURN(delete_,
                            Prepare("DELETE FROM state WHERE key = ?"));
    // Unlike a replacement, an update leaves the index's pages alone.
    MUSTER_ASSIGN_OR_RETURN(
        put_, Prepare("INSERT INTO state VALUES (?1, ?2, ?3) ON CONFLICT (key) "
                      "DO UPDATE SET value = ?2, checksum = ?3"));
    return absl::OkStatus();
  }

  absl::Status Execute(const std::string& sql) {
    return sqlite3_exec(database_, sql.c_str(), nullptr, nullptr, nullptr) ==
                   SQLITE_OK
               ? absl::OkStatus()
               : Error();
  }

  absl::StatusOr<Statement> Prepare(const char* sql) {
    sqlite3_stmt* statement = nullptr;
    if (sqlite3_prepare_v2(database_, sql, -1, &statement, nullptr) !=
        SQLITE_OK)
      return Error();
    return Statement(statement);
  }

  absl::StatusOr<int> Number(const char* sql) {
    MUSTER_ASSIGN_OR_RETURN(const Statement query, Prepare(sql));
    if (sqlite3_step(query.get()) != SQLITE_ROW) return Error();
    return sqlite3_column_int(query.get(), 0);
  }

  absl::Status Change(const RowChange& row) {
    sqlite3_stmt* statement =
        row.value.has_value() ? put_.get() : delete_.get();
    sqlite3_bind_blob64(statement, 1, row.key.data(), row.key.size(),
                        SQLITE_STATIC);
    if (row.value.has_value()) {
      sqlite3_bind_blob64(statement, 2, row.value->data(), row.value->size(),
                          SQLITE_STATIC);
      sqlite3_bind_int64(statement, 3, RowChecksum(row.key, *row.value));
    }
    absl::Status status =
        sqlite3_step(statement) == SQLITE_DONE ? absl::OkStatus() : Error();
    sqlite3_reset(statement);
    return status;
  }

  const Fd lock_;
  const std::string path_;
  sqlite3* database_ = nullptr;
  // 0 for a new database.
  int version_ = 0;
  Statement put_;
  Statement delete_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Storage>> OpenSqliteStorage(
    const std::string& folder) {
  const std::string resource = "the data folder " + Quoted(folder);
  std::error_code error;
  // It holds the jobs' data and the generations' secrets.
  if (std::filesystem::create_directories(folder, error))
    std::filesystem::permissions(folder, std::filesystem::perms::owner_all,
                                 error);
  if (error)
    return absl::FailedPreconditionError(
        absl::StrCat("cannot create ", resource, ": ", error.message()));
  MUSTER_ASSIGN_OR_RETURN(Fd lock, LockFile(folder + "/lock", resource));
  auto storage =
      std::make_unique<SqliteStorage>(std::move(lock), folder + "/muster.db");
  MUSTER_RETURN_IF_ERROR(storage->Open());
  return storage;
}

}  // namespace muster
