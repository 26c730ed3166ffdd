// The ordinary fit of one group or window, for those that the batch kernels cannot vouch for.
#pragma once

#include <functional>
#include <span>
#include <vector>

#include "many/batch.hpp"
#include "support/extended.hpp"

namespace gramfit::detail {

/// A fit's predictions in double-double, with the relation that a row must obey to have one.
class Equation {
 public:
  static constexpr Index size(Index features) { return 2 * features + 5; }

  /// The numbers of an equation. Without a domain, every row has a prediction.
  static std::vector<double> of(const Solution& model, const std::optional<Domain>& domain);

  explicit Equation(std::span<const double> numbers) : numbers_(numbers) {}

  /// NaN where the fit does not determine it.
  [[nodiscard]] double operator()(const ExtendedVector& row) const;

 private:
  std::span<const double> numbers_;
};

struct Outcome {
  /// Empty if there is no fit.
  std::vector<double> equation;
  bool converged = true;
  /// Whether predictions need the equation's double-double.
  bool has_large_integers = false;
};

/// Writes the fit that `solve` gives, and its verdict. If it refuses, the fit is NaN.
Outcome record_fit(const Request& request, const std::function<Fit()>& solve,
                   const BatchResults& results, Index at, ThreadPool& pool);

}  // namespace gramfit::detail
