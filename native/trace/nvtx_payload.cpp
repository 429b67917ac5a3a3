#include "trace/nvtx_payload.h"

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <cstring>
#include <forward_list>
#include <map>
#include <mutex>
#include <set>
#include <type_traits>
#include <utility>

#include "core/recording.h"
#include "os/system.h"

namespace warptrace::nvtx {
namespace {

// These bound what a wrong schema can cost.
constexpr size_t kMostSchemas = 10'000, kMostEntries = 1'000, kMostPayloads = 64, kLongestJson = 64 << 10;
constexpr size_t kLongestRepeated = 200;
constexpr int kDeepestNesting = 8;
constexpr uint64_t kArrayFlags = 7 << 4, kRoleFlags = 3 << 10;
constexpr uint64_t kOffsetFlags =
    NVTX_PAYLOAD_ENTRY_FLAG_OFFSET_FROM_BASE | NVTX_PAYLOAD_ENTRY_FLAG_OFFSET_FROM_HERE;

struct Entry {
  std::string name;
  uint64_t flags, type, detail, offset;
};

struct Schema {
  size_t size = 0, most_alignment = 0;  // 0 where it is not given
  std::vector<Entry> entries;
  std::map<uint64_t, std::string> labels;  // of an enum, which has no entries
  bool operator==(const Schema& other) const {
    const auto alike = [](const Entry& a, const Entry& b) {
      return a.name == b.name && a.type == b.type && a.offset == b.offset;
    };
    return size == other.size && labels == other.labels &&
           std::equal(entries.begin(), entries.end(), other.entries.begin(), other.entries.end(), alike);
  }
};

// Schemas are never freed, since a Payload refers to their names. Two releases of a library in one process
// may use one id for two layouts; the newest comes first.
std::mutex schemas_mutex;
auto& schemas = *new std::map<std::pair<const char*, uint64_t>, std::forward_list<Schema>>;
size_t schema_count = 0;
// The long registered strings that are in a recording whole.
auto& long_strings = *new std::set<std::pair<const core::Recording*, const char*>>;
[[maybe_unused]] const bool schemas_forks =
    os::on_fork([] { schemas_mutex.lock(); }, [] { schemas_mutex.unlock(); }, [] { schemas_mutex.unlock(); });

uint64_t add_schema(const char* domain, std::optional<uint64_t> wanted_id, Schema schema) {
  std::lock_guard lock(schemas_mutex);
  if (schema_count == kMostSchemas || wanted_id.value_or(UINT64_MAX) < NVTX_PAYLOAD_SCHEMA_ID_STATIC_START)
    return 0;
  const uint64_t id = wanted_id.value_or(NVTX_PAYLOAD_SCHEMA_ID_DYNAMIC_START + schema_count);
  auto& layouts = schemas[{domain, id}];
  if (layouts.empty() || !(layouts.front() == schema)) {
    layouts.push_front(std::move(schema));
    ++schema_count;
  }
  return id;
}

const Schema* find_schema(const char* domain, uint64_t id, size_t size = 0) {
  const auto found = schemas.find({domain, id});
  if (found == schemas.end() || found->second.empty()) return nullptr;
  for (const size_t wanted : {size, size_t{0}}) {
    for (const Schema& schema : found->second)
      if (schema.size == wanted) return &schema;
  }
  return &found->second.front();
}

enum class Form { kUnknown, kSigned, kUnsigned, kReal, kCharacter, kStringHandle, kEnum, kStruct };

struct Type {
  Form form = Form::kUnknown;
  size_t size = 0, alignment = 0;
  const Schema* schema = nullptr;
};

template <class Value>
constexpr Type kTypeOf{std::is_floating_point_v<Value> ? Form::kReal
                       : std::is_signed_v<Value>       ? Form::kSigned
                                                       : Form::kUnsigned,
                       sizeof(Value), alignof(Value)};

// By NVTX's numbers, from NVTX_PAYLOAD_ENTRY_TYPE_CHAR to NVTX_PAYLOAD_ENTRY_TYPE_ADDRESS.
constexpr Type kPlainTypes[] = {kTypeOf<char>,           kTypeOf<unsigned char>, kTypeOf<short>,
                                kTypeOf<unsigned short>, kTypeOf<int>,           kTypeOf<unsigned>,
                                kTypeOf<long>,           kTypeOf<unsigned long>, kTypeOf<int64_t>,
                                kTypeOf<uint64_t>,       kTypeOf<int8_t>,        kTypeOf<uint8_t>,
                                kTypeOf<int16_t>,        kTypeOf<uint16_t>,      kTypeOf<int32_t>,
                                kTypeOf<uint32_t>,       kTypeOf<int64_t>,       kTypeOf<uint64_t>,
                                kTypeOf<float>,          kTypeOf<double>,        {},
                                kTypeOf<size_t>,         kTypeOf<uintptr_t>};
static_assert(std::size(kPlainTypes) == NVTX_PAYLOAD_ENTRY_TYPE_ADDRESS);

Type type_of(const char* domain, uint64_t id, int depth) {
  if (id && id <= std::size(kPlainTypes)) return kPlainTypes[id - 1];
  switch (id) {
    case NVTX_PAYLOAD_ENTRY_TYPE_BYTE:
      return kTypeOf<uint8_t>;
    case NVTX_PAYLOAD_ENTRY_TYPE_FLOAT32:
      return kTypeOf<float>;
    case NVTX_PAYLOAD_ENTRY_TYPE_FLOAT64:
      return kTypeOf<double>;
    case NVTX_PAYLOAD_ENTRY_TYPE_CATEGORY:
    case NVTX_PAYLOAD_ENTRY_TYPE_COLOR_ARGB:
    case NVTX_PAYLOAD_ENTRY_TYPE_PID_UINT32:
    case NVTX_PAYLOAD_ENTRY_TYPE_TID_UINT32:
      return kTypeOf<uint32_t>;
    case NVTX_PAYLOAD_ENTRY_TYPE_SCOPE_ID:
    case NVTX_PAYLOAD_ENTRY_TYPE_PID_UINT64:
    case NVTX_PAYLOAD_ENTRY_TYPE_TID_UINT64:
      return kTypeOf<uint64_t>;
    case NVTX_PAYLOAD_ENTRY_TYPE_CSTRING:
    case NVTX_PAYLOAD_ENTRY_TYPE_CSTRING_UTF8:
      return {Form::kCharacter, 1, 1};
    case NVTX_PAYLOAD_ENTRY_TYPE_NVTX_REGISTERED_STRING_HANDLE:
      return {Form::kStringHandle, sizeof(void*), alignof(void*)};
  }
  const Schema* schema = depth < kDeepestNesting ? find_schema(domain, id) : nullptr;
  if (!schema || !schema->size) return {};
  if (schema->entries.empty()) return {Form::kEnum, schema->size, schema->size, schema};
  size_t alignment = 1;
  for (const Entry& entry : schema->entries) {
    const bool is_pointer = entry.flags & NVTX_PAYLOAD_ENTRY_FLAG_POINTER;
    const size_t own = is_pointer ? alignof(void*) : type_of(domain, entry.type, depth + 1).alignment;
    if (!own) return {};
    alignment = std::max(alignment, std::min(own, schema->most_alignment ? schema->most_alignment : own));
  }
  return {Form::kStruct, schema->size, alignment, schema};
}

template <class Value>
Value load(const char* at) {
  Value value;
  memcpy(&value, at, sizeof value);
  return value;
}

int64_t load_integer(const char* at, Type type) {
  uint64_t bits = 0;
  memcpy(&bits, at, type.size);
  const size_t unused = type.form == Form::kSigned ? 64 - 8 * type.size : 0;
  return static_cast<int64_t>(bits << unused) >> unused;
}

void add_quoted(std::string& json, std::string_view text) {
  json += '"';
  const auto is_special = [](unsigned char each) { return each == '"' || each == '\\' || each < ' '; };
  while (!text.empty()) {
    const size_t plain = std::find_if(text.begin(), text.end(), is_special) - text.begin();
    json.append(text.data(), plain);
    if (plain == text.size()) break;
    constexpr char kDigits[] = "0123456789abcdef";
    json.append({'\\', 'u', '0', '0', kDigits[text[plain] >> 4], kDigits[text[plain] & 15]});
    text.remove_prefix(plain + 1);
  }
  json += '"';
}

std::string_view text_within(const char* at, size_t room) {
  return at ? std::string_view(at, strnlen(at, std::min(room, kLongestJson))) : "";
}

// Call with the schemas' mutex held. It never reads past a payload's size.
class Decoder {
 public:
  Decoder(const char* domain, Payload& payload) : domain_(domain), payload_(payload), json_(payload.json) {}

  void add(const nvtxPayloadData_t& data) {
    const auto* bytes = static_cast<const char*>(data.payload);
    if (!bytes) return;
    const Schema* schema = find_schema(domain_, data.schemaId, data.size);
    if (schema && !schema->entries.empty()) return add_entries(*schema, bytes, data.size, 0);
    const Type type = type_of(domain_, data.schemaId, 0);
    if (!type.size || data.size < type.size) return;
    // A size may be the largest number, to say that it is unknown.
    const bool is_array = data.size > type.size && data.size != SIZE_MAX;
    const size_t count = is_array || type.form == Form::kCharacter ? data.size / type.size : 1;
    add_key("payload");
    add_values(type, bytes, count, is_array, 0);
  }

 private:
  void add_entries(const Schema& schema, const char* bytes, size_t size, int depth) {
    std::optional<size_t> end = 0;  // of the entry before, unless its size is unknown
    std::vector<int64_t> lengths;   // each integer entry's value, once one is needed
    for (size_t index = 0; index < schema.entries.size() && json_.size() < kLongestJson; ++index) {
      const Entry& entry = schema.entries[index];
      const bool is_pointer = entry.flags & NVTX_PAYLOAD_ENTRY_FLAG_POINTER;
      const Type pointee = type_of(domain_, entry.type, depth);
      const Type type = entry.flags & kOffsetFlags ? Type{} : is_pointer ? kTypeOf<uintptr_t> : pointee;
      const std::optional<size_t> after = std::exchange(end, std::nullopt);
      if (!type.size || (!entry.offset && !after)) continue;
      const size_t alignment =
          std::min(type.alignment, schema.most_alignment ? schema.most_alignment : SIZE_MAX);
      const size_t offset = entry.offset ? entry.offset : (*after + alignment - 1) / alignment * alignment;
      if (offset >= size) continue;
      const char* at = bytes + offset;
      const size_t room = (size - offset) / type.size;
      const size_t count = is_pointer ? 1 : count_of(entry, type, at, room, lengths);
      if (count > room) continue;
      end = offset + count * type.size;

      const bool is_array = !is_pointer && entry.flags & kArrayFlags;
      if (!is_array && (type.form == Form::kSigned || type.form == Form::kUnsigned)) {
        lengths.resize(schema.entries.size(), -1);
        lengths[index] = load_integer(at, type);
        if (!depth) payload_.integers.emplace_back(entry.name, lengths[index]);
      }
      const bool is_message = (entry.flags & kRoleFlags) == NVTX_PAYLOAD_ENTRY_FLAG_EVENT_MESSAGE;
      // A registered string may be long, and as a tag it is mostly not read to its end.
      const bool is_registered_tag = type.form == Form::kStringHandle && !is_message;
      const auto text = is_registered_tag ? std::nullopt : text_of(entry, pointee, at, count);
      if (text && is_message) {
        payload_.message = *text;
      } else if (!(entry.flags & NVTX_PAYLOAD_ENTRY_FLAG_HIDE)) {
        add_key(entry.name);
        text ? add_quoted(json_, *text) : add_values(type, at, count, is_array, depth);
      }
    }
  }

  // More than `room` if it is not known.
  static size_t count_of(const Entry& entry, Type type, const char* at, size_t room,
                         const std::vector<int64_t>& lengths) {
    switch (entry.flags & kArrayFlags) {
      case 0:
        return type.form == Form::kCharacter ? std::max<size_t>(entry.detail, 1) : 1;
      case NVTX_PAYLOAD_ENTRY_FLAG_ARRAY_FIXED_SIZE:
        return entry.detail;
      case NVTX_PAYLOAD_ENTRY_FLAG_ARRAY_LENGTH_INDEX:
        return entry.detail < lengths.size() ? static_cast<size_t>(lengths[entry.detail]) : SIZE_MAX;
      case NVTX_PAYLOAD_ENTRY_FLAG_ARRAY_ZERO_TERMINATED:
        if (type.form == Form::kCharacter && !entry.detail) return strnlen(at, room) + 1;
    }
    return SIZE_MAX;
  }

  // A pointer is followed only to a string that ends in a zero, and that the library wants read.
  static std::optional<std::string_view> text_of(const Entry& entry, Type type, const char* at,
                                                 size_t count) {
    if (!(entry.flags & NVTX_PAYLOAD_ENTRY_FLAG_POINTER)) {
      if (type.form == Form::kCharacter) return text_within(at, count);
      if (type.form != Form::kStringHandle || entry.flags & kArrayFlags) return std::nullopt;
    } else if (type.form != Form::kCharacter ||
               !(entry.flags & (NVTX_PAYLOAD_ENTRY_FLAG_DEEP_COPY | NVTX_PAYLOAD_ENTRY_FLAG_EVENT_MESSAGE)) ||
               (entry.flags & kArrayFlags) != NVTX_PAYLOAD_ENTRY_FLAG_ARRAY_ZERO_TERMINATED) {
      return std::nullopt;
    }
    return text_within(load<const char*>(at), SIZE_MAX);
  }

  // XLA attaches kilobytes of its program's text to each of its ranges, in every step.
  void add_registered(const char* string) {
    const std::string_view start = text_within(string, kLongestRepeated + 1);
    if (start.size() <= kLongestRepeated) return add_quoted(json_, start);
    const core::Recording* recording = core::recording();
    if (recording && recording->is_window_open() && long_strings.emplace(recording, string).second)
      return add_quoted(json_, text_within(string, SIZE_MAX));
    size_t size = kLongestRepeated;
    while (size && (start[size] & 0xc0) == 0x80) --size;  // amid a character
    add_quoted(json_, start.substr(0, size));
    json_.insert(json_.size() - 1, "...");
  }

  void add_key(std::string_view name) {
    if (json_.back() != '{') json_ += ',';
    add_quoted(json_, name);
    json_ += ':';
  }

  void add_values(Type type, const char* at, size_t count, bool is_array, int depth) {
    if (type.form == Form::kCharacter) return add_quoted(json_, text_within(at, count));
    if (!is_array) return add_value(type, at, depth);
    json_ += '[';
    for (size_t index = 0; index < count && json_.size() < kLongestJson; ++index) {
      if (index) json_ += ',';
      add_value(type, at + index * type.size, depth);
    }
    json_ += ']';
  }

  void add_value(Type type, const char* at, int depth) {
    if (type.form == Form::kStruct) {
      json_ += '{';
      add_entries(*type.schema, at, type.size, depth + 1);
      json_ += '}';
    } else if (type.form == Form::kStringHandle) {
      add_registered(load<const char*>(at));
    } else if (type.form == Form::kReal) {
      add_real(json_, type.size == sizeof(float) ? load<float>(at) : load<double>(at));
    } else if (const int64_t value = load_integer(at, type); type.form == Form::kSigned) {
      json_ += std::to_string(value);
    } else if (type.form == Form::kEnum && type.schema->labels.count(value)) {
      add_quoted(json_, type.schema->labels.at(value));
    } else {
      json_ += std::to_string(static_cast<uint64_t>(value));
    }
  }

  static void add_real(std::string& json, double value) {
    char digits[32];
    const int length = std::isfinite(value) ? snprintf(digits, sizeof digits, "%.17g", value) : 0;
    std::replace(digits, digits + length, ',', '.');  // the program's locale may write commas
    json += length ? std::string_view(digits, length) : "null";
  }

  const char* const domain_;
  Payload& payload_;
  std::string& json_;
};

}  // namespace

uint64_t register_schema(const char* domain, const nvtxPayloadSchemaAttr_t* attributes) noexcept {
  const auto has = [&](uint64_t field) { return attributes && attributes->fieldMask & field; };
  if (!has(NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_ENTRIES) || !attributes->entries) return 0;
  uint64_t id = 0;
  os::guarded([&] {
    Schema schema;
    const bool is_union =
        has(NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_TYPE) && attributes->type >= NVTX_PAYLOAD_SCHEMA_TYPE_UNION;
    const size_t count = has(NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_NUM_ENTRIES) ? attributes->numEntries : 0;
    // Without a count, an entry of no type ends the list.
    for (size_t index = 0; !is_union && index < std::min(count ? count : SIZE_MAX, kMostEntries); ++index) {
      const nvtxPayloadSchemaEntry_t& entry = attributes->entries[index];
      if (entry.type == NVTX_PAYLOAD_ENTRY_TYPE_INVALID) break;
      schema.entries.push_back({entry.name ? entry.name : std::to_string(index), entry.flags, entry.type,
                                entry.arrayOrUnionDetail, entry.offset});
    }
    if (has(NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_STATIC_SIZE) && !schema.entries.empty())
      schema.size = attributes->payloadStaticSize;
    if (has(NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_ALIGNMENT)) schema.most_alignment = attributes->packAlign;
    const bool has_id = has(NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_SCHEMA_ID) && attributes->schemaId;
    id = add_schema(domain, has_id ? std::optional(attributes->schemaId) : std::nullopt, std::move(schema));
  });
  return id;
}

uint64_t register_enum(const char* domain, const nvtxPayloadEnumAttr_t* attributes) noexcept {
  const auto has = [&](uint64_t field) { return attributes && attributes->fieldMask & field; };
  if (!has(NVTX_PAYLOAD_ENUM_ATTR_FIELD_ENTRIES) || !attributes->entries ||
      !has(NVTX_PAYLOAD_ENUM_ATTR_FIELD_SIZE) || attributes->sizeOfEnum > sizeof(uint64_t))
    return 0;
  uint64_t id = 0;
  os::guarded([&] {
    Schema schema{attributes->sizeOfEnum};
    const size_t count = has(NVTX_PAYLOAD_ENUM_ATTR_FIELD_NUM_ENTRIES) ? attributes->numEntries : 0;
    for (size_t index = 0; index < std::min(count ? count : SIZE_MAX, kMostEntries); ++index) {
      const nvtxPayloadEnum_t& entry = attributes->entries[index];
      if (!entry.name) break;
      schema.labels.emplace(entry.value, entry.name);
    }
    const bool has_id = has(NVTX_PAYLOAD_ENUM_ATTR_FIELD_SCHEMA_ID) && attributes->schemaId;
    id = add_schema(domain, has_id ? std::optional(attributes->schemaId) : std::nullopt, std::move(schema));
  });
  return id;
}

Payload::Payload(const char* domain, const nvtxPayloadData_t* data, size_t count) noexcept {
  const bool is_read = data && os::guarded([&] {
                         json.reserve(128);
                         json += '{';
                         std::lock_guard lock(schemas_mutex);
                         Decoder decoder(domain, *this);
                         for (size_t index = 0; index < std::min(count, kMostPayloads); ++index)
                           decoder.add(data[index]);
                         json += '}';
                       });
  if (!is_read || json == "{}") json.clear();
}

std::optional<int64_t> Payload::integer(std::string_view name) const {
  for (const auto& [own, value] : integers)
    if (own == name) return value;
  return std::nullopt;
}

}  // namespace warptrace::nvtx
