// Throwing errors that carry their subject, problem and remedy as separate fields.
#pragma once

#include <string>
#include <type_traits>

#include "gramfit/errors.hpp"
#include "support/text.hpp"

namespace gramfit::detail {

/// The name of the argument at fault.
struct Subject {
  const char* name;
};

/// The first words of the remedy. Any later parts continue it.
struct Remedy {
  const char* words;
};

template <class... Parts>
Diagnosis diagnosis(const Parts&... parts) {
  Diagnosis result;
  const auto add = [&]<class Part>(const Part& part) {
    if constexpr (std::is_same_v<Part, Subject>) {
      result.subject = part.name;
    } else if constexpr (std::is_same_v<Part, Remedy>) {
      result.remedy = part.words;
    } else {
      (result.remedy.empty() ? result.problem : result.remedy) += to_text(part);
    }
  };
  (add(parts), ...);
  return result;
}

template <class... Parts>
[[noreturn]] void refuse(const Parts&... parts) {
  throw InvalidInput(diagnosis(parts...));
}

template <class... Parts>
void require(bool holds, const Parts&... parts) {
  if (!holds) refuse(parts...);
}

/// Throws `BadValue` for a cell, or for a whole column if `row` is -1. A `column` of -1 stands for
/// the only one, which the message need not name.
[[noreturn]] inline void refuse_value(BadValue::Argument argument, Index row, Index column,
                                      const std::string& problem, const std::string& remedy) {
  using enum BadValue::Argument;
  const std::string name = argument == x ? "X" : argument == y ? "y" : "sample_weight";
  const std::string in_column = column < 0 ? "" : text(", column ", column);
  const std::string fault = row < 0 ? text("the values of ", name, in_column, " are ", problem)
                                    : text(name, " contains ", problem, " at row ", row, in_column);
  throw BadValue(text(fault, ". ", remedy), {name, problem, remedy}, argument, row,
                 column < 0 ? 0 : column);
}

}  // namespace gramfit::detail
