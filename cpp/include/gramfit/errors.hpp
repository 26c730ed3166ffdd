// Every exception that the library throws, besides std::bad_alloc.
#pragma once

#include <cstdint>
#include <stdexcept>
#include <string>

#include "gramfit/views.hpp"

namespace gramfit {

/// Data or options that cannot be fitted. The message names the place and the way out.
class InvalidInput : public std::invalid_argument {
 public:
  using std::invalid_argument::invalid_argument;
};

/// A cell that is NaN or infinite, a negative weight, or a column too large or small to square.
class BadValue : public InvalidInput {
 public:
  enum class Argument : std::uint8_t { x, y, weights };

  BadValue(const std::string& message, Argument argument, Index row, Index column)
      : InvalidInput(message), argument(argument), row(row), column(column) {}

  Argument argument;
  /// Counted from 0; -1 where the whole column is at fault.
  Index row;
  Index column;
};

/// The problem needs more memory than the process may use. Thrown before any is taken.
class TooLarge : public std::length_error {
 public:
  using std::length_error::length_error;
};

/// Gradient descent cannot converge at the given learning rate.
class Divergence : public std::runtime_error {
 public:
  Divergence(const std::string& message, double largest_stable_rate)
      : std::runtime_error(message), largest_stable_rate(largest_stable_rate) {}

  double largest_stable_rate;
};

/// `Execution::interrupted` returned true.
class Interrupted : public std::runtime_error {
 public:
  Interrupted() : std::runtime_error("the call was interrupted") {}
};

}  // namespace gramfit
