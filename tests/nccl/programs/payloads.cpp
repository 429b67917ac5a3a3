// Uses each part of NVTX's payload extension, through NVIDIA's own headers.
#include <nvtx3/nvToolsExtPayload.h>

#include <cstddef>
#include <string>

namespace {

const nvtxDomainHandle_t domain = nvtxDomainCreateA("library");

template <size_t kCount>
uint64_t schema_of(const nvtxPayloadSchemaEntry_t (&entries)[kCount], size_t size, uint64_t id = 0) {
  nvtxPayloadSchemaAttr_t schema{
      NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_TYPE | NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_ENTRIES |
      NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_NUM_ENTRIES | NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_STATIC_SIZE |
      (id ? NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_SCHEMA_ID : 0u)};
  schema.type = size ? NVTX_PAYLOAD_SCHEMA_TYPE_STATIC : NVTX_PAYLOAD_SCHEMA_TYPE_DYNAMIC;
  schema.entries = entries;
  schema.numEntries = kCount;
  schema.payloadStaticSize = size;
  schema.schemaId = id;
  return nvtxPayloadSchemaRegister(domain, &schema);
}

void mark(const char* name, uint64_t schema, const void* payload, size_t size) {
  const nvtxPayloadSchemaEntry_t message[] = {
      {NVTX_PAYLOAD_ENTRY_FLAG_EVENT_MESSAGE | NVTX_PAYLOAD_ENTRY_FLAG_ARRAY_ZERO_TERMINATED,
       NVTX_PAYLOAD_ENTRY_TYPE_CSTRING}};
  static const uint64_t message_schema = schema_of(message, 0);
  const nvtxPayloadData_t data[] = {{message_schema, SIZE_MAX, name}, {schema, size, payload}};
  nvtxMarkPayload(domain, data, 2);
}

}  // namespace

int main() {
  const nvtxPayloadEnum_t colors[] = {{"red", 1}, {"blue", 2}};
  const nvtxPayloadEnumAttr_t color_enum{NVTX_PAYLOAD_ENUM_ATTR_FIELD_ENTRIES |
                                             NVTX_PAYLOAD_ENUM_ATTR_FIELD_NUM_ENTRIES |
                                             NVTX_PAYLOAD_ENUM_ATTR_FIELD_SIZE,
                                         nullptr, colors, 2, sizeof(int)};
  struct Point {
    int8_t x;
    double y;
  };
  const nvtxPayloadSchemaEntry_t point[] = {{0, NVTX_PAYLOAD_ENTRY_TYPE_INT8, "x"},
                                            {0, NVTX_PAYLOAD_ENTRY_TYPE_DOUBLE, "y"}};
  const uint64_t point_schema = schema_of(point, sizeof(Point));
  const struct {
    char label[6] = "a\"\n";
    Point where{-3, 0.5};
    int color = 2, secret = 9;
    uint16_t sizes[2] = {7, 65535};
    nvtxStringHandle_t registered = nvtxDomainRegisterStringA(domain, "known");
    uint64_t large = UINT64_MAX;
  } all;
  const nvtxPayloadSchemaEntry_t entries[] = {
      {0, NVTX_PAYLOAD_ENTRY_TYPE_CSTRING, "label", nullptr, 6},
      {0, point_schema, "where"},
      {0, nvtxPayloadEnumRegister(domain, &color_enum), "color"},
      {NVTX_PAYLOAD_ENTRY_FLAG_HIDE, NVTX_PAYLOAD_ENTRY_TYPE_INT, "secret"},
      {NVTX_PAYLOAD_ENTRY_FLAG_ARRAY_FIXED_SIZE, NVTX_PAYLOAD_ENTRY_TYPE_UINT16, "sizes", nullptr, 2},
      {0, NVTX_PAYLOAD_ENTRY_TYPE_NVTX_REGISTERED_STRING_HANDLE, "registered"},
      {0, NVTX_PAYLOAD_ENTRY_TYPE_UINT64, "large"}};
  mark("all", schema_of(entries, sizeof all), &all, sizeof all);

  const nvtxStringHandle_t text = nvtxDomainRegisterStringA(domain, (std::string(199, 'x') + "é\n").c_str());
  const nvtxPayloadSchemaEntry_t registered[] = {
      {0, NVTX_PAYLOAD_ENTRY_TYPE_NVTX_REGISTERED_STRING_HANDLE, "text"}};
  for (const char* name : {"long", "long again"})
    mark(name, schema_of(registered, sizeof text), &text, sizeof text);

  const int counted[] = {2, 10, 20, 30}, overrun[] = {1000, 10};
  const nvtxPayloadSchemaEntry_t dynamic[] = {
      {0, NVTX_PAYLOAD_ENTRY_TYPE_INT, "count"},
      {NVTX_PAYLOAD_ENTRY_FLAG_ARRAY_LENGTH_INDEX, NVTX_PAYLOAD_ENTRY_TYPE_INT, "values"},
      {0, NVTX_PAYLOAD_ENTRY_TYPE_INT, "after"}};
  mark("dynamic", schema_of(dynamic, 0), counted, sizeof counted);
  mark("overrun", schema_of(dynamic, 0), overrun, sizeof overrun);
  mark("cut", point_schema, &all.where, 9);
  mark("unregistered", 12345678, counted, sizeof counted);
  mark("plain", NVTX_PAYLOAD_ENTRY_TYPE_INT, counted, sizeof counted);
  constexpr uint64_t kOwnId = NVTX_PAYLOAD_SCHEMA_ID_STATIC_START;
  const nvtxPayloadSchemaEntry_t itself[] = {{0, kOwnId, "itself"},
                                             {0, NVTX_PAYLOAD_ENTRY_TYPE_INT, "n", nullptr, 0, 4}};
  mark("recursive", schema_of(itself, 8, kOwnId), counted, 8);

  const nvtxPayloadSchemaEntry_t named[] = {
      {NVTX_PAYLOAD_ENTRY_FLAG_EVENT_MESSAGE, NVTX_PAYLOAD_ENTRY_TYPE_CSTRING, "name", nullptr, 4},
      {0, NVTX_PAYLOAD_ENTRY_TYPE_INT, "n"}};
  const struct {
    char name[4];
    int n;
  } range{"one", 1}, span{{'t', 'w', 'o', '!'}, 2};
  const nvtxPayloadData_t begin[] = {{schema_of(named, 8), 8, &range}, {schema_of(named, 8), 8, &span}};
  const nvtxPayloadData_t end{point_schema, sizeof(Point), &all.where};
  nvtxRangePushPayload(domain, &begin[0], 1);
  nvtxRangePopPayload(domain, &end, 1);
  nvtxRangeEndPayload(domain, nvtxRangeStartPayload(domain, &begin[1], 1), &end, 1);
  return nvtxDomainIsEnabled(domain) != 1;
}
