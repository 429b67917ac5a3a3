// Launches mostly happen with the GIL released, and taking it inside a CUDA call can deadlock. A thread's
// own frames cannot change while it is in that call, so we read them in place, as faulthandler does.
#include <atomic>
#include <cstdio>
#include <cstring>
#include <optional>
#include <unordered_set>

#include "os/library.h"
#include "stacks/frames.h"

namespace warptrace::stacks {
namespace {

constexpr size_t kMostPythonFrames = 96;

// Byte offsets from CPython's headers, for 64-bit builds. 0 where a release has no such field.
struct Layout {
  int minor;
  size_t thread_frame;                        // PyThreadState's frame, cframe or current_frame
  std::optional<size_t> cframe_frame;         // _PyCFrame.current_frame
  size_t code, previous, instruction, owner;  // in a frame
  size_t file, name, bytecode;                // in PyCodeObject
  size_t ascii_text, wide_text;               // in a compact str
};
constexpr Layout kLayouts[] = {
    {10, 24, {}, 32, 24, 96, 0, 104, 112, 0, 48, 72},  {11, 56, 8, 32, 48, 56, 69, 112, 120, 184, 48, 72},
    {12, 56, 0, 0, 8, 56, 70, 112, 120, 192, 40, 56},  {13, 72, {}, 0, 8, 56, 70, 112, 120, 200, 40, 56},
    {14, 72, {}, 0, 8, 56, 74, 112, 120, 208, 40, 56},
};
constexpr uint8_t kFirstInternalOwner = 3;  // such frames mark calls from C, and have no code
constexpr uintptr_t kReferenceTagBits = 3;

struct Interpreter {
  const Layout* layout = nullptr;
  std::string version;  // empty if there is no Python
  int (*is_initialized)();
  const char* (*this_thread)();
  int (*line_at)(const void* code, int byte_offset);
};

Interpreter find_interpreter() {
  Interpreter python{};
  const char* (*version)() = nullptr;
  int minor = 0;
  // Objects of a free-threaded build, and until 3.13 of one that traces references, have other headers.
  if (sizeof(void*) == 8 && os::find_global("Py_GetVersion", version) &&
      sscanf(version(), "3.%d", &minor) == 1 && !strstr(version(), "free-threading") &&
      (minor >= 13 || !os::find_global_symbol("_Py_ForgetReference")) &&
      os::find_global("Py_IsInitialized", python.is_initialized) &&
      os::find_global("PyGILState_GetThisThreadState", python.this_thread) &&
      os::find_global("PyCode_Addr2Line", python.line_at)) {
    for (const Layout& layout : kLayouts) {
      if (layout.minor == minor) python.layout = &layout;
    }
  }
  if (version) python.version = std::string(version()).substr(0, std::string_view(version()).find(" ("));
  return python;
}

const Interpreter& interpreter() {
  static const auto* python = new Interpreter(find_interpreter());
  return *python;
}

template <class Field = const char*>
Field read(const char* object, size_t offset) {
  Field value;
  memcpy(&value, object + offset, sizeof value);
  return value;
}

void append_utf8(uint32_t point, std::string& text) {
  if (point < 0x20 || (point >= 0xd800 && point < 0xe000)) point = '?';
  const int following = point < 0x80 ? 0 : point < 0x800 ? 1 : point < 0x10000 ? 2 : 3;
  text += static_cast<char>(following ? (0xff80 >> following) | point >> 6 * following : point);
  for (int shift = 6 * (following - 1); shift >= 0; shift -= 6) {
    text += static_cast<char>(0x80 | (point >> shift & 0x3f));
  }
}

void append_str(const char* str, const Layout& at, std::string& text) {
  const auto state = read<uint32_t>(str, 32);
  const bool is_compact = state & 0x20, is_ascii = state & 0x40;
  if (!is_compact) return append_utf8('?', text);
  const size_t width = state >> 2 & 7;
  const char* data = str + (is_ascii ? at.ascii_text : at.wide_text);
  for (size_t i = 0, length = read<size_t>(str, 16); i < length; ++i) {
    append_utf8(width == 1   ? read<uint8_t>(data, i)
                : width == 2 ? read<uint16_t>(data, 2 * i)
                             : read<uint32_t>(data, 4 * i),
                text);
  }
}

// Calls `visit` with each frame's code object and the offset of its current instruction.
template <class Visit>
void walk(const char* thread, const Layout& at, Visit visit) {
  const char* frame = read(thread, at.thread_frame);
  if (frame && at.cframe_frame) frame = read(frame, *at.cframe_frame);
  for (size_t count = 0; frame && count < kMostPythonFrames; frame = read(frame, at.previous), ++count) {
    if (at.owner && read<uint8_t>(frame, at.owner) >= kFirstInternalOwner) continue;
    const auto* code = reinterpret_cast<const char*>(read<uintptr_t>(frame, at.code) & ~kReferenceTagBits);
    if (!code) continue;
    visit(code, at.bytecode ? static_cast<int>(read(frame, at.instruction) - (code + at.bytecode))
                            : 2 * read<int>(frame, at.instruction));
  }
}

struct PythonCache : StackCache {
  // By a key's low bits. Each tensor's allocation asks, and a hit here touches one line of memory.
  struct Recent {
    uint64_t key;
    const std::string* lasting;
  } recent[1024] = {};
};

// Null if it cannot be read.
const char* this_thread(const Interpreter& python) {
  return python.layout && python.is_initialized() ? python.this_thread() : nullptr;
}

// 0 if there are no frames.
uint64_t key_of(const char* thread, const Interpreter& python) {
  if (!thread) return 0;
  const Layout at = *python.layout;
  StackKey key;
  walk(thread, at, [&](const char* code, int offset) {
    // A freed code object's address is used again, so its names are part of the key. They go in as one word,
    // since each `add` waits for the one before.
    key.add(reinterpret_cast<uintptr_t>(code) + static_cast<uint64_t>(offset) * 0xbf58476d1ce4e5b9 +
            read<uint64_t>(code, at.file) * 0xff51afd7ed558ccd +
            read<uint64_t>(code, at.name) * 0xc4ceb9fe1a85ec53);
  });
  return key.value;
}

StackCache::Entry& describe(uint64_t key, const char* thread, const Interpreter& python) {
  return per_thread<PythonCache>().entry(key, [&] {
    std::string text;
    if (!thread) return text;
    const Layout& at = *python.layout;
    walk(thread, at, [&](const char* code, int offset) {
      const int line = python.line_at(code, offset);
      if (line < 0) return;  // a shim of the interpreter's own
      append_str(read(code, at.file), at, text);
      text += ':' + std::to_string(line) + " in ";
      append_str(read(code, at.name), at, text);
      text += '\n';
    });
    return text;
  });
}

const std::string* lasting_copy(const std::string& text) {
  constexpr size_t kMostBytes = 64 << 20;
  static std::atomic<size_t> bytes{0};
  // Other threads read them after this one ends.
  thread_local auto* copies = new std::unordered_set<std::string>;
  if (const auto found = copies->find(text); found != copies->end()) return &*found;
  if (bytes > kMostBytes) return nullptr;
  bytes += text.size();
  return &*copies->insert(text).first;
}

}  // namespace

bool has_readable_python() { return interpreter().layout; }

std::string unreadable_python() { return interpreter().layout ? "" : interpreter().version; }

const std::string& python_stack() {
  const Interpreter& python = interpreter();
  const char* thread = this_thread(python);
  return describe(key_of(thread, python), thread, python).text;
}

const std::string* lasting_python_stack() {
  const Interpreter& python = interpreter();
  const char* thread = this_thread(python);
  const uint64_t key = key_of(thread, python);
  auto& recents = per_thread<PythonCache>().recent;
  auto& recent = recents[key % std::size(recents)];
  if (recent.key != key) {
    auto& [text, lasting] = describe(key, thread, python);
    if (!lasting && !text.empty()) lasting = lasting_copy(text);
    recent = {key, lasting};
  }
  return recent.lasting;
}

}  // namespace warptrace::stacks
