// Every exception that the library throws, besides std::bad_alloc.
#pragma once

#include <cstdint>
#include <stdexcept>
#include <string>

#include "gramfit/views.hpp"

namespace gramfit {

/// An error's message in parts, for an interface that words it in its own terms.
struct Diagnosis {
  /// The argument at fault, such as "alpha", "X" or "sample_weight". It may be empty.
  std::string subject;
  /// What is wrong with it, to follow the subject: "is -1".
  std::string problem;
  /// The way out, as a sentence with no full stop. It may be empty.
  std::string remedy;

  [[nodiscard]] std::string message() const {
    return (subject.empty() ? "" : subject + " ") + problem + (remedy.empty() ? "" : ". " + remedy);
  }
};

/// Data or options that cannot be fitted.
class InvalidInput : public std::invalid_argument, public Diagnosis {
 public:
  InvalidInput(const std::string& message, const Diagnosis& parts)
      : std::invalid_argument(message), Diagnosis(parts) {}
  explicit InvalidInput(const Diagnosis& parts) : InvalidInput(parts.message(), parts) {}
  explicit InvalidInput(const std::string& problem) : InvalidInput(Diagnosis{"", problem, ""}) {}
};

/// A cell that is NaN or infinite, a negative weight, or a column too large or small to square.
/// `problem` is what the cell holds, such as "NaN", or what the column's values are.
class BadValue : public InvalidInput {
 public:
  enum class Argument : std::uint8_t { x, y, weights };

  BadValue(const std::string& message, const Diagnosis& parts, Argument argument, Index row,
           Index column)
      : InvalidInput(message, parts), argument(argument), row(row), column(column) {}

  Argument argument;
  /// Counted from 0; -1 where the whole column is at fault.
  Index row;
  Index column;
};

/// The problem needs more memory than the process may use. Thrown before any is taken.
class TooLarge : public std::length_error, public Diagnosis {
 public:
  explicit TooLarge(const Diagnosis& parts)
      : std::length_error(parts.message()), Diagnosis(parts) {}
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
