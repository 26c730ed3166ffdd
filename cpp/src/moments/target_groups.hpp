// The products of very many targets, a group at a time, so that their sums stay in cache.
#pragma once

#include <functional>
#include <span>

#include "data/dataset.hpp"
#include "linalg/gram.hpp"

namespace gramfit::detail {

/// Gives the products of [1, X, y] about a shift for [X y]. Those within [1, X] need be right only
/// if `among_shared`.
using TargetPass = std::function<Gram(const Dataset& data, const double* shift, bool among_shared)>;

/// What one pass over these rows would give.
Gram by_target_groups(const Dataset& data, Range rows, std::span<const double> shift,
                      const TargetPass& pass, ThreadPool& pool);

}  // namespace gramfit::detail
