// One well-conditioned system with many right-hand sides, solved by products of matrices.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "linalg/factor.hpp"

namespace gramfit::detail {

/// Whether `solve_many` is quicker than `Factor::solve` for each.
constexpr bool are_many(Index rights, Index size) { return rights >= 8 + size / 12; }

/// The solutions, refined against the unrounded products to over 20 digits. Empty if the system is
/// too ill-conditioned, or memory is short.
std::optional<std::vector<ExtendedVector>> solve_many(const System& system,
                                                      std::span<const ExtendedVector> rights,
                                                      ThreadPool& pool);

}  // namespace gramfit::detail
