// Reads counters in a program that `warptrace trace` started, as the run's plan says.
#pragma once

#include <cstdint>
#include <string_view>
#include <tuple>

#include "spool/status_file.h"

namespace warptrace::counters {

// From the driver's injection, before any context exists. Does nothing without a plan.
void attach_if_asked(spool::StatusFile& status) noexcept;
// Writes everything out, if the program's exit has not done so.
void finish() noexcept;
bool is_collecting();
// While SASS is counted, a flush can deadlock with a launch on another thread (seen with 13.0).
bool forbids_flushing();

// Ranges and spans, for the filter by scope. They can begin before CUDA starts.
// A key is a thread, a domain, a source and a depth; or else a span's id.
using ScopeKey = std::tuple<const void*, const void*, int, uint64_t>;
extern const bool follows_scopes;
void scope_began(const ScopeKey& id, std::string_view name) noexcept;
void scope_ended(const ScopeKey& id) noexcept;

}  // namespace warptrace::counters
