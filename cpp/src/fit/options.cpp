// Checking options, before any data is read.
#include <algorithm>
#include <cmath>

#include "gramfit/fit.hpp"
#include "penalty/penalty.hpp"
#include "support/errors.hpp"

namespace gramfit {
namespace {

using namespace detail;

bool at_least_zero(double value) { return std::isfinite(value) && value >= 0; }

void check_penalty(const Penalty& penalty, Index features) {
  require(at_least_zero(penalty.alpha), Subject{"alpha"}, "is ", penalty.alpha,
          Remedy{"It must be a finite number, zero or more"});
  require(penalty.alpha == 0 || penalty.kind != Penalty::Kind::none, Subject{"alpha"}, "is ",
          penalty.alpha, ", but the penalty has no kind",
          Remedy{"Use Penalty::ridge, Penalty::lasso or Penalty::elastic_net"});
  require(penalty.l1_ratio >= 0 && penalty.l1_ratio <= 1, Subject{"l1_ratio"}, "is ",
          penalty.l1_ratio, Remedy{"It must lie between 0 and 1"});
  require(penalty.factors.empty() || std::ssize(penalty.factors) == features,
          Subject{"penalty_factor"}, "has ", penalty.factors.size(), " values for ", features,
          " coefficients",
          Remedy{"Give one for each numeric column, and for each level of a category"});
  for (Index j = 0; j < std::ssize(penalty.factors); ++j) {
    require(at_least_zero(penalty.factors[j]), Subject{"penalty_factor"}, "is ", penalty.factors[j],
            " for column ", j, Remedy{"It must be a finite number, zero or more"});
  }
}

void check_bounds_and_groups(const Penalty& penalty, Index features) {
  const auto require_each = [&](const char* name, const auto& values) {
    require(values.empty() || std::ssize(values) == features, Subject{name}, "has ", values.size(),
            " values for ", features, " coefficients",
            Remedy{"Give one for each numeric column, and for each level of a category"});
  };
  require_each("bounds", penalty.lower);
  require_each("bounds", penalty.upper);
  require_each("feature_groups", penalty.groups);
  require(penalty.groups.empty() || penalty.kind == Penalty::Kind::elastic_net,
          Subject{"feature_groups"}, "is for the lasso and the elastic net",
          Remedy{"Leave it out"});
  for (const Index group : penalty.groups) {
    require(group >= 0 && group < features, Subject{"feature_groups"}, "holds ", group,
            Remedy{"Number the groups from 0, and below the count of columns"});
  }
  if (penalty.lower.empty() && penalty.upper.empty()) return;
  const std::vector<Index> sizes = group_sizes(penalty);
  for (Index j = 0; j < features; ++j) {
    const Interval bounds = bounds_of(penalty, j);
    require(bounds.lower <= bounds.upper && std::isfinite(bounds.clamp(0)), Subject{"bounds"},
            "are ", bounds.lower, " and ", bounds.upper, " for column ", j,
            Remedy{"Some finite number must lie between them, with the lower first"});
    require(sizes.empty() || sizes[j] == 1 || bounds.clamp(0) == 0, Subject{"bounds"},
            "exclude zero for column ", j, ", which is in a group",
            Remedy{"Allow zero, or give the column a group of its own"});
  }
}

}  // namespace

void validate(const Options& options, Index features) {
  check_penalty(options.penalty, features);
  check_bounds_and_groups(options.penalty, features);
  const Descent& descent = options.descent;
  require(at_least_zero(descent.tol), Subject{"tol"}, "is ", descent.tol,
          Remedy{"It must be zero or more"});
  require(descent.max_iter >= 1, Subject{"max_iter"}, "is ", descent.max_iter,
          Remedy{"It must be at least 1"});
  require(std::ssize(descent.start) % std::max<Index>(features, 1) == 0 &&
              std::ranges::all_of(descent.start, [](double b) { return std::isfinite(b); }),
          Subject{"start"}, "must hold a finite number for each of the ", features, " columns");
  for (Index before = 0; const auto [begin, end] : options.categories) {
    require(before <= begin && begin < end && end <= features, Subject{"categories"},
            "must ascend, and lie among the ", features, " columns");
    before = end;
  }
  if (const auto rate = descent.learning_rate) {
    require(at_least_zero(*rate) && *rate > 0, Subject{"learning_rate"}, "is ", *rate,
            Remedy{"It must be above zero"});
    require(options.solver == Solver::gradient_descent, Subject{"learning_rate"},
            "is for gradient descent", Remedy{"Choose the solver 'gd', or leave it out"});
  }
  if (options.solver == Solver::summation) {
    require(features == 1, "the solver 'summation' takes one column, but X has ", features,
            Remedy{"Use 'cholesky'"});
    require(options.penalty.kind == Penalty::Kind::none, "the solver 'summation' takes no penalty",
            Remedy{"Use 'cholesky'"});
  }
  const bool linear = options.solver == Solver::cholesky || options.solver == Solver::summation ||
                      options.solver == Solver::conjugate_gradient;
  require(!linear || is_smooth(options.penalty),
          "a lasso penalty, bounds or positive coefficients need the solver 'cd' or 'gd'");
  require(options.solver != Solver::gradient_descent || options.penalty.groups.empty(),
          Subject{"feature_groups"}, "does not go with the solver 'gd'", Remedy{"Use 'cd'"});
}

}  // namespace gramfit
