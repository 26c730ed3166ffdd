// What a solver returns: its answer, and how far rounding may have taken it from the true one.
#pragma once

#include <limits>

namespace gramfit::detail {

/// The greatest relative error from rounding with which an answer is accepted.
inline constexpr double kAcceptedError = 1e-8;

/// By default it is the attempt of a solver that gave up.
template <class Answer>
struct Attempt {
  Answer answer = {};
  /// An estimate of the relative error. Unless that is accepted, the answer is rough or incomplete.
  double error = std::numeric_limits<double>::infinity();
};

inline bool is_accepted(double error) { return error <= kAcceptedError; }

/// The relative error of a `result` that is a difference of `terms`, which are rounded to double.
inline double cancellation_error(double terms, double result) {
  return terms > 0 ? std::numeric_limits<double>::epsilon() * terms / result : 0;
}

}  // namespace gramfit::detail
