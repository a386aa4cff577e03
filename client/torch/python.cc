#include "client/torch/python.h"

#include <ATen/core/dispatch/Dispatcher.h>
#include <dlfcn.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <deque>
#include <memory>
#include <mutex>
#include <string_view>
#include <unordered_map>
#include <utility>

namespace muster::adapter {
namespace {

template <typename Signature>
Signature* Find(const char* name) {
  void* function = dlsym(RTLD_DEFAULT, name);
  TORCH_CHECK(function != nullptr,
              "Muster's PyTorch adapter needs CPython 3.10 or later, but this "
              "process has no ",
              name);
  return reinterpret_cast<Signature*>(function);
}

// These functions of Python's C API are the same in all versions from 3.10 on.
// Walking the stack with them is several times faster than calling Python code.
struct PythonApi {
  void* (*thread_state)() = Find<void*()>("PyGILState_GetThisThreadState");
  int (*ensure_gil)() = Find<int()>("PyGILState_Ensure");
  void (*release_gil)(int) = Find<void(int)>("PyGILState_Release");
  void* (*save_thread)() = Find<void*()>("PyEval_SaveThread");
  void (*restore_thread)(void*) = Find<void(void*)>("PyEval_RestoreThread");
  void* (*current_frame)() = Find<void*()>("PyEval_GetFrame");
  void* (*caller_of)(void*) = Find<void*(void*)>("PyFrame_GetBack");
  void* (*code_of)(void*) = Find<void*(void*)>("PyFrame_GetCode");
  int (*line_of)(void*) = Find<int(void*)>("PyFrame_GetLineNumber");
  void* (*attribute)(void*,
                     void*) = Find<void*(void*, void*)>("PyObject_GetAttr");
  void* (*intern)(const char*) =
      Find<void*(const char*)>("PyUnicode_InternFromString");
  const char* (*utf8)(void*, ssize_t*) =
      Find<const char*(void*, ssize_t*)>("PyUnicode_AsUTF8AndSize");
  void (*clear_error)() = Find<void()>("PyErr_Clear");
  void (*incref)(void*) = Find<void(void*)>("Py_IncRef");
  void (*decref)(void*) = Find<void(void*)>("Py_DecRef");
};

const PythonApi& Python() {
  static const PythonApi api;
  return api;
}

struct SourceFile {
  enum Kind : uint8_t { kFramework, kInstalled, kOwn };
  std::string path;
  Kind kind;
};

// Remembers the kind of each file that has been on a stack. Thread-safe.
class SourceFiles {
 public:
  static SourceFiles& Global() {
    static auto* const files = new SourceFiles;
    return *files;
  }

  void SetLibraries(std::vector<std::string> frameworks,
                    std::vector<std::string> installed) {
    const std::scoped_lock lock(mutex_);
    frameworks_ = std::move(frameworks);
    installed_ = std::move(installed);
  }

  const SourceFile& Look(std::string_view path) {
    const std::scoped_lock lock(mutex_);
    if (const auto known = by_path_.find(path); known != by_path_.end())
      return *known->second;
    const auto matches = [&](const std::string& text) {
      return path.find(text) != std::string_view::npos;
    };
    const SourceFile::Kind kind =
        std::ranges::any_of(frameworks_, matches)  ? SourceFile::kFramework
        : std::ranges::any_of(installed_, matches) ? SourceFile::kInstalled
                                                   : SourceFile::kOwn;
    files_.push_back({std::string(path), kind});
    return *(by_path_[files_.back().path] = &files_.back());
  }

 private:
  std::mutex mutex_;
  std::vector<std::string> frameworks_;
  std::vector<std::string> installed_;
  std::deque<SourceFile> files_;
  std::unordered_map<std::string_view, const SourceFile*> by_path_;
};

// Needs the GIL. Null if the file's name is not valid UTF-8.
const SourceFile* FileOf(void* frame) {
  const PythonApi& python = Python();
  static void* const attribute = python.intern("co_filename");
  void* code = python.code_of(frame);
  void* name = python.attribute(code, attribute);
  ssize_t size = 0;
  const char* text = python.utf8(name, &size);
  const SourceFile* file = nullptr;
  if (text != nullptr) {
    file = &SourceFiles::Global().Look({text, static_cast<size_t>(size)});
  } else {
    python.clear_error();
  }
  python.decref(name);
  python.decref(code);
  return file;
}

std::atomic<bool> python_exits = false;

// muster/torch/_operators.py implements these operators. torch turns a Python
// exception of theirs into a C++ one, and back again when it reaches Python.
c10::Stack CallPython(const char* name, c10::Stack arguments) {
  if (python_exits) return {};
  // Redispatching hides the call from tracers and dispatch modes.
  c10::Dispatcher::singleton().findSchemaOrThrow(name, "").redispatchBoxed(
      c10::DispatchKeySet(c10::DispatchKey::CPU), &arguments);
  return arguments;
}

}  // namespace

void SetLibraryPaths(std::vector<std::string> frameworks,
                     std::vector<std::string> installed) {
  SourceFiles::Global().SetLibraries(std::move(frameworks),
                                     std::move(installed));
}

CallSite FindCallSite() {
  const PythonApi& python = Python();
  if (python.thread_state() == nullptr) return {};
  const int gil = python.ensure_gil();
  CallSite site;
  SourceFile::Kind best = SourceFile::kFramework;
  void* frame = python.current_frame();
  python.incref(frame);
  while (frame != nullptr) {
    if (const SourceFile* file = FileOf(frame);
        file != nullptr && file->kind > best) {
      best = file->kind;
      site = {file->path.c_str(), python.line_of(frame)};
    }
    python.decref(std::exchange(
        frame, best == SourceFile::kOwn ? nullptr : python.caller_of(frame)));
  }
  python.release_gil(gil);
  return site;
}

void CheckSignals() {
  if (gettid() == getpid()) CallPython("muster::run_signal_handlers", {});
}

void RaiseInPython(const std::string& message,
                   const std::vector<int64_t>& at_fault) {
  if (Python().thread_state() != nullptr)
    CallPython("muster::raise_error", {message, at_fault});
}

std::string DescribeActiveException() {
  if (Python().thread_state() == nullptr) return "";
  const c10::Stack result = CallPython("muster::describe_active_exception", {});
  return result.empty() ? "" : result[0].toStringRef();
}

void StopCallingPython() { python_exits = true; }

WithoutGil::WithoutGil() {
  if (Python().thread_state() == nullptr) return;
  gil_state_ = Python().ensure_gil();
  thread_state_ = Python().save_thread();
}

WithoutGil::~WithoutGil() {
  if (thread_state_ == nullptr) return;
  Python().restore_thread(thread_state_);
  Python().release_gil(gil_state_);
}

}  // namespace muster::adapter
