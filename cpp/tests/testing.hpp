// doctest, with comparisons of floating-point vectors and checks of error messages.
#pragma once

#define DOCTEST_CONFIG_USE_STD_HEADERS
#define DOCTEST_CONFIG_SUPER_FAST_ASSERTS
#include <doctest/doctest.h>

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <gramfit/fit.hpp>
#include <sstream>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

namespace testing {

using Values = std::vector<double>;

template <class... Parts>
std::string text(const Parts&... parts) {
  std::ostringstream out;
  out.precision(17);
  (out << ... << parts);
  return out.str();
}

/// Empty if the values agree to a tolerance that is relative to the largest expected value.
inline std::string difference(const Values& actual, const Values& expected,
                              double tolerance = 1e-14) {
  if (actual.size() != expected.size()) {
    return text("got ", actual.size(), " values, expected ", expected.size());
  }
  double largest = 0;
  for (const double value : expected) largest = std::max(largest, std::abs(value));
  for (std::size_t i = 0; i < actual.size(); ++i) {
    if (std::abs(actual[i] - expected[i]) <= tolerance * largest) continue;
    return text("got ", actual[i], " at ", i, ", expected ", expected[i]);
  }
  return "";
}

/// The tolerance is relative, so an expected zero must be met exactly.
inline std::string difference(double actual, double expected, double tolerance = 1e-14) {
  return difference(Values{actual}, Values{expected}, tolerance);
}

template <class Error, class Call>
Error thrown(const char* file, int line, std::string_view words, const Call& call) {
  try {
    call();
  } catch (const Error& error) {
    if (std::string_view(error.what()).find(words) == std::string_view::npos) {
      ADD_FAIL_CHECK_AT(file, line, text("'", error.what(), "' lacks '", words, "'"));
    }
    return error;
  }
  ADD_FAIL_AT(file, line, "nothing was thrown");
  throw std::logic_error("nothing was thrown");  // not reached
}

}  // namespace testing

template <>
struct doctest::StringMaker<gramfit::Penalty> {
  static String convert(const gramfit::Penalty& penalty) {
    return testing::text("alpha ", penalty.alpha, ", l1_ratio ", penalty.l1_ratio).c_str();
  }
};

#define CHECK_NEAR(...) CHECK_EQ(testing::difference(__VA_ARGS__), "")

/// Checks that an expression throws an `Error` whose message holds the words, and returns it.
#define CHECK_ERROR(Error, words, ...) \
  testing::thrown<Error>(__FILE__, __LINE__, words, [&] { static_cast<void>(__VA_ARGS__); })
