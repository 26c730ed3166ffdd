// Just enough of a test framework that the tests build anywhere with nothing to fetch.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <sstream>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

namespace testing {

using Values = std::vector<double>;

bool add(const char* name, void (*body)()) noexcept;

struct Place {
  const char* file;
  int line;
};

/// Ends the running test.
template <class... Parts>
[[noreturn]] void fail(Place place, const Parts&... parts) {
  std::ostringstream message;
  message.precision(17);
  ((message << place.file << ':' << place.line << ": ") << ... << parts);
  throw std::logic_error(message.str());
}

inline void check(Place place, const char* claim, bool holds) {
  if (!holds) fail(place, "false: ", claim);
}

/// The tolerance is relative, so an expected zero must be met exactly.
inline void check_near(Place place, double actual, double expected, double tolerance = 1e-14) {
  if (std::abs(actual - expected) <= tolerance * std::abs(expected)) return;
  fail(place, "got ", actual, ", expected ", expected);
}

/// The tolerance is relative to the largest expected value.
inline void check_near(Place place, const Values& actual, const Values& expected,
                       double tolerance = 1e-14) {
  if (actual.size() != expected.size()) {
    fail(place, "got ", actual.size(), " values, expected ", expected.size());
  }
  double largest = 0;
  for (const double value : expected) largest = std::max(largest, std::abs(value));
  for (std::size_t i = 0; i < actual.size(); ++i) {
    if (std::abs(actual[i] - expected[i]) <= tolerance * largest) continue;
    fail(place, "got ", actual[i], " at ", i, ", expected ", expected[i]);
  }
}

inline void check_below(Place place, double actual, double limit) {
  if (actual < limit) return;
  fail(place, "got ", actual, ", expected less than ", limit);
}

template <class Error, class Call>
Error thrown(Place place, std::string_view words, const Call& call) {
  try {
    call();
  } catch (const Error& error) {
    if (std::string_view(error.what()).find(words) != std::string_view::npos) return error;
    fail(place, "'", error.what(), "' lacks '", words, "'");
  }
  fail(place, "nothing was thrown");
}

}  // namespace testing

#define TEST(name)                                                             \
  static void name();                                                          \
  [[maybe_unused]] static const bool name##_added = testing::add(#name, name); \
  static void name()

#define CHECK(...) testing::check({__FILE__, __LINE__}, #__VA_ARGS__, (__VA_ARGS__))
#define CHECK_BELOW(...) testing::check_below({__FILE__, __LINE__}, __VA_ARGS__)
#define CHECK_NEAR(...) testing::check_near({__FILE__, __LINE__}, __VA_ARGS__)

/// Gives the exception, whose message must hold the words.
#define CHECK_THROWS(Error, words, ...) \
  testing::thrown<Error>({__FILE__, __LINE__}, words, [&] { static_cast<void>(__VA_ARGS__); })
