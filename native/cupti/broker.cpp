#include "cupti/broker.h"

#include <algorithm>
#include <atomic>
#include <iterator>
#include <mutex>
#include <utility>

#include "cupti/driver.h"
#include "cupti/gate.h"
#include "os/system.h"

namespace warptrace::cupti {
namespace {

struct Subscription {
  CUpti_CallbackDomain domain;
  CUpti_CallbackId id;
  Listener listener;
};

// It only grows, so that callbacks read it without a lock.
Subscription subscriptions[128];
std::atomic<size_t> subscription_count{0};
std::atomic<CUpti_SubscriberHandle> subscriber{nullptr};
// Keeps the client from subscribing as we subscribe, unsubscribe or finalize. No callback of ours takes it.
std::mutex& subscriber_mutex = *new std::mutex;
constexpr int64_t kLongestHold = 50 * os::kMillisecond;

constexpr CUpti_CallbackDomain kCallDomains[] = {CUPTI_CB_DOMAIN_DRIVER_API, CUPTI_CB_DOMAIN_RUNTIME_API};
std::atomic<bool> is_watching{false}, has_subscribed{false};
thread_local bool is_own = false, finalizes_on_this_thread = false;

struct Client {
  static constexpr size_t kDomains = 16;
  bool wants(CUpti_CallbackDomain domain, CUpti_CallbackId id) const {
    return static_cast<size_t>(domain) < kDomains && id < kCallIdLimit && enabled[domain][id];
  }
  std::atomic<bool> is_subscribed{false};
  std::atomic<CUpti_CallbackFunc> callback{nullptr};
  std::atomic<void*> data{nullptr};
  std::atomic<bool> enabled[kDomains][kCallIdLimit] = {};
} client;

bool is_watched(CUpti_CallbackDomain domain) {
  return is_watching && (domain == kCallDomains[0] || domain == kCallDomains[1]);
}

void CUPTIAPI dispatch(void*, CUpti_CallbackDomain domain, CUpti_CallbackId id, const void* data) {
  const bool is_gated = is_watched(domain);
  const auto site = is_gated ? static_cast<const CUpti_CallbackData*>(data)->callbackSite : CUPTI_API_ENTER;
  if (is_own) {
    if (finalizes_on_this_thread && site == CUPTI_API_EXIT && no_call_is_in_progress() &&
        library().cuptiFinalize() == CUPTI_SUCCESS) {
      subscriber = nullptr;
    }
    return;
  }
  if (is_gated && site == CUPTI_API_ENTER) pass_gate(site);
  for (size_t i = 0, count = subscription_count; i < count; ++i) {
    const Subscription& each = subscriptions[i];
    if (each.domain == domain && each.id == id) os::guarded([&] { each.listener(id, data); });
  }
  if (const auto callback = client.callback.load(); callback && client.wants(domain, id))
    callback(client.data, domain, id, data);
  if (is_gated && site == CUPTI_API_EXIT) pass_gate(site);
}

bool remember(const Subscription& wanted) {
  const size_t count = subscription_count;
  for (size_t i = 0; i < count; ++i) {
    const Subscription& each = subscriptions[i];
    if (each.domain == wanted.domain && each.id == wanted.id && each.listener == wanted.listener) return true;
  }
  if (count == std::size(subscriptions)) return false;
  subscriptions[count] = wanted;
  ++subscription_count;
  return true;
}

// Call with the mutex held.
CUptiResult take_subscriber() {
  if (subscriber) return CUPTI_SUCCESS;
  CUpti_SubscriberHandle handle = nullptr;
  const CUptiResult result = library().cuptiSubscribe(&handle, dispatch, nullptr);
  if (result == CUPTI_SUCCESS) subscriber = handle, has_subscribed = true;
  return result;
}

bool subscribe() {
  std::lock_guard lock(subscriber_mutex);
  return take_subscriber() == CUPTI_SUCCESS;
}

void unsubscribe() {
  std::lock_guard lock(subscriber_mutex);
  if (subscriber && !client.is_subscribed) library().cuptiUnsubscribe(subscriber.exchange(nullptr));
}

}  // namespace

void mark_own_thread() { is_own = true; }

bool is_own_thread() { return is_own; }

void prepare_to_listen() {
  static bool is_prepared = false;
  if (!std::exchange(is_prepared, true)) may_subscribe();
}

bool may_subscribe() { return subscriber || (subscribe() && (unsubscribe(), true)); }

bool is_attached() { return has_subscribed; }

bool listen(CUpti_CallbackDomain domain, CUpti_CallbackId id, Listener listener) {
  return subscribe() && remember({domain, id, listener}) &&
         (is_watched(domain) || library().cuptiEnableCallback(1, subscriber, domain, id) == CUPTI_SUCCESS);
}

void stop_listening_to(CUpti_CallbackDomain domain, CUpti_CallbackId id) {
  const auto listens = [&](const Subscription& each) { return each.domain == domain && each.id == id; };
  std::lock_guard lock(subscriber_mutex);
  if (subscriber && !client.is_subscribed && !is_watched(domain) &&
      std::count_if(subscriptions, subscriptions + subscription_count, listens) == 1)
    library().cuptiEnableCallback(0, subscriber, domain, id);
}

void stop_listening() {
  // Unsubscribing frees what threads read, without a lock, on their way to a callback.
  Hold hold(Hold::Where::kAtEnds, kLongestHold);
  if (is_watching && !client.is_subscribed && hold.await_gap() && !calls_ended()) {
    hold.extend(os::kSecond);
    for (auto domain : kCallDomains) library().cuptiEnableDomain(0, subscriber, domain);
  }
  unsubscribe();
  if (!subscriber) forget_long_calls();
  is_watching = false;
}

bool is_watching_calls() { return is_watching; }

bool watch_calls() {
  if (!subscribe()) return false;
  if (is_watching) return true;
  forget_calls();
  is_watching = true;
  for (auto domain : kCallDomains) {
    if (library().cuptiEnableDomain(1, subscriber, domain) != CUPTI_SUCCESS) return stop_listening(), false;
  }
  return true;
}

bool finalize() {
  std::lock_guard lock(subscriber_mutex);
  if (!is_watching || client.is_subscribed) return false;
  finalizes_on_this_thread = true;
  cuda_has_started();  // any driver call will do
  finalizes_on_this_thread = false;
  has_subscribed = is_watching = subscriber != nullptr;
  return !subscriber;
}

CUptiResult subscribe_client(CUpti_SubscriberHandle& handle, CUpti_CallbackFunc callback, void* data) {
  std::lock_guard lock(subscriber_mutex);
  if (client.is_subscribed) return CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED;
  if (const CUptiResult refusal = take_subscriber()) return refusal;
  client.data = data;
  client.callback = callback;
  client.is_subscribed = true;
  handle = subscriber;
  return CUPTI_SUCCESS;
}

bool has_client() { return client.is_subscribed; }

bool is_client(CUpti_SubscriberHandle handle) { return client.is_subscribed && handle == subscriber; }

// In CUPTI a callback stays enabled: it may be ours too, and its hook must not go from under a thread.
CUptiResult enable_for_client(bool is_on, CUpti_CallbackDomain domain, CUpti_CallbackId id) {
  const bool is_every = id == kEveryCallback;
  if (static_cast<size_t>(domain) >= Client::kDomains || (!is_every && id >= kCallIdLimit))
    return CUPTI_ERROR_INVALID_PARAMETER;
  auto& enabled = client.enabled[domain];
  std::fill_n(is_every ? enabled : enabled + id, is_every ? kCallIdLimit : 1, is_on);
  if (!is_on) return CUPTI_SUCCESS;
  return is_every ? library().cuptiEnableDomain(1, subscriber, domain)
                  : library().cuptiEnableCallback(1, subscriber, domain, id);
}

void unsubscribe_client() {
  client.callback = nullptr;
  for (auto& domain : client.enabled) std::fill(std::begin(domain), std::end(domain), false);
  client.is_subscribed = false;
}

void forget_subscriber() {
  subscriber = nullptr;
  has_subscribed = is_watching = false;
}

}  // namespace warptrace::cupti
