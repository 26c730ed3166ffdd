// The precision driver: the one place where an answer is accepted, or more precision is taken.
#pragma once

#include <span>
#include <utility>

#include "gramfit/plan.hpp"
#include "support/attempt.hpp"
#include "support/errors.hpp"

namespace gramfit::detail {

/// Calls `attempt(plan, is_last)` for each plan in turn, and returns the first answer whose
/// rounding error is accepted. Throws `InvalidInput` if there is none.
template <class Solve>
auto first_accurate(std::span<const Plan> plans, const Solve& attempt) {
  for (const Plan& plan : plans) {
    auto result = attempt(plan, &plan == &plans.back());
    if (is_accepted(result.error)) return std::move(result.answer);
  }
  refuse(Subject{"X"},
         "has columns that are too nearly collinear for this solver to fit accurately",
         Remedy{"Remove any huge value that stands for a gap, centre a column before taking its "
                "powers, or use the solver 'cholesky'"});
}

}  // namespace gramfit::detail
