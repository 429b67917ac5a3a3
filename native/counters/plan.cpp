#include "counters/plan.h"

#include <algorithm>
#include <map>
#include <regex>

#include "counters/calls.h"
#include "counters/files.h"

namespace warptrace::counters {
namespace {

const std::map<std::string, Plan::Task> kTasks = {{"none", Plan::Task::kNone},
                                                  {"replay_kernels", Plan::Task::kReplayKernels},
                                                  {"one_pass", Plan::Task::kOnePass},
                                                  {"sass", Plan::Task::kSass},
                                                  {"pc_sampling", Plan::Task::kPcSampling},
                                                  {"pm_sampling", Plan::Task::kPmSampling}};

std::function<bool(const std::string&)> compile(const std::string& pattern) {
  try {
    return [expression = std::regex(pattern, std::regex::nosubs)](const std::string& name) {
      return std::regex_search(name, expression);
    };
  } catch (const std::regex_error&) {
    throw Failure("No counters were read: --kernel " + pattern + " is not an ECMAScript regular expression.");
  }
}

void set_in_filter(Filter& filter, const std::string& key, const std::string& value) {
  if (key == "kernel") filter.kernel = compile(value);
  if (key == "first") filter.launches.emplace_back(std::stoll(value), INT64_MAX);
  if (key == "last") filter.launches.back().second = std::stoll(value);
  if (key == "device") filter.devices.push_back(std::stoi(value));
  if (key == "scope") filter.scope = value;
  if (key == "context") filter.context = std::stoll(value);
  if (key == "stream") filter.stream = std::stoll(value);
  if (key == "most") filter.most = std::stoll(value);
}

void set(Plan& plan, const std::string& key, const std::string& value) {
  if (key == "task") plan.task = kTasks.at(value);
  if (key == "run") plan.run = std::stoll(value);
  if (key == "pass") plan.pass = std::stoul(value);
  if (key == "may_rerun") plan.may_rerun = true;
  if (key == "only_graphs") plan.only_graphs = true;
  if (key == "only_kernels") plan.only_kernels = true;
  if (key == "waits_for_profiler_start") plan.waits_for_profiler_start = true;
  if (key == "unbatched") plan.unbatched = true;
  if (key == "period") plan.period = std::stoll(value);
  if (key == "metric") plan.metrics.push_back(value);
  if (key == "filter") plan.filters.emplace_back();
  if (!plan.filters.empty()) set_in_filter(plan.filters.back(), key, value);
}

}  // namespace

bool Filter::takes_device(int device) const {
  return devices.empty() || std::count(devices.begin(), devices.end(), device);
}

bool Filter::takes_launch(int64_t number) const {
  return launches.empty() || std::any_of(launches.begin(), launches.end(), [&](const auto& range) {
           return range.first <= number && number <= range.second;
         });
}

bool Filter::takes_everything() const {
  return !kernel && launches.empty() && scope.empty() && context < 0 && stream < 0 && most == INT64_MAX;
}

bool Plan::takes_device(int device) const {
  return std::any_of(filters.begin(), filters.end(),
                     [&](const Filter& each) { return each.takes_device(device); });
}

Plan Plan::read(const std::string& folder) {
  Plan plan;
  plan.folder = folder + "/";
  const std::string text = read_sized_file(plan.folder + "plan");
  if (text.empty()) throw Failure("No counters were read: their plan in " + folder + " cannot be read.");
  // Each entry is KEY=VALUE and a zero byte.
  for (size_t start = 0, end; (end = text.find('\0', start)) != std::string::npos; start = end + 1) {
    const size_t equals = std::min(text.find('=', start), end);
    set(plan, text.substr(start, equals - start), text.substr(equals + 1, end - equals - 1));
  }
  return plan;
}

}  // namespace warptrace::counters
