#include "cupti/spare_modules.h"

#include <atomic>
#include <map>
#include <memory>

#include "cupti/broker.h"
#include "cupti/driver.h"
#include "os/system.h"

namespace warptrace::cupti::spare_modules {
namespace {

// By the context's id, since one that is reset keeps its handle and loses its modules.
auto& modules = *new std::map<std::optional<uint64_t>, CUmodule>;

}  // namespace

void load() {
  for (CUcontext context : list_contexts().value_or(std::vector<CUcontext>{})) {
    const auto id = id_of(context);
    if (!id || modules.count(id)) continue;
    if (const CUmodule module = load_empty_module(context)) modules[id] = module;
  }
}

bool await_idle(CUcontext context, int64_t timeout_ns) {
  const auto spare = modules.extract(id_of(context));
  if (!spare) return false;
  const auto is_unloaded = std::make_shared<std::atomic<bool>>(false);
  os::start_thread("warptrace-wait", [context, module = spare.mapped(), is_unloaded] {
    mark_own_thread();
    *is_unloaded = unload_module(context, module);
  });
  return os::wait_until(timeout_ns, [&] { return is_unloaded->load(); });
}

}  // namespace warptrace::cupti::spare_modules
