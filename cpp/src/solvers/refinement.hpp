// The last rung for coordinate descent, where products in double cannot tell good points from best.
#pragma once

#include <exception>
#include <span>

#include "linalg/gram.hpp"
#include "moments/moments_data.hpp"
#include "penalty/kkt.hpp"

namespace gramfit::detail {

/// Whether rounding the products to double may hide a noticeable fraction of the objective. `terms`
/// is the sum of the squared lengths of the target and of each column times its coefficient.
bool is_blurred(double terms, double objective);

/// Beyond this many columns, sharpening would take too long.
inline constexpr Index kMostSharpened = 5000;

/// Thrown from such a fit, if the data can be read again.
struct Blurred : std::exception {};

/// Calls `fit(precision)`, and again in extended precision if it proves to need that.
template <class Fit>
auto in_enough_precision(const Fit& fit) {
  try {
    return fit(Precision::standard);
  } catch (const Blurred&) {
    return fit(Precision::extended);
  }
}

/// Moves `coef` to the minimum by an active-set method in double-double, and gives the error left.
double sharpen(const MomentsData& sums, Index target, std::span<const Term> terms,
               const KktCheck& kkt, double tol, Array& coef, ThreadPool& pool);

}  // namespace gramfit::detail
