// Fitting a whole range of penalty strengths, each from the solution at the one before.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "gramfit/fit.hpp"

namespace gramfit {

/// The alphas to try.
struct Grid {
  /// If empty, `count` alphas evenly spaced in their logarithm, from the empty model down to where
  /// the penalty no longer matters, or for wide data to where the fit saturates.
  std::vector<double> alphas = {};
  Index count = 100;
  /// If set, the elastic net's least alpha is this fraction of its largest instead.
  std::optional<double> eps = std::nullopt;
  /// Whether a path is to find its `dual_gaps`, which costs a pass for each alpha.
  bool finds_gaps = false;
};

/// How an iterative solver fared at its worst, over many fits.
struct Convergence {
  Stop stop = Stop::converged;
  Index iterations = 0;
  double accuracy = 0;
};

struct Path {
  /// From the largest down.
  std::vector<double> alphas;
  /// For each target, for each alpha, a row of one coefficient for each feature.
  std::vector<double> coefs;
  /// For each target, for each alpha.
  std::vector<double> intercepts;
  Convergence convergence;
  Plan plan = {};
  /// For each target, for each alpha, as in `Solution`. The gaps are empty unless asked for.
  std::vector<Index> iterations = {};
  std::vector<double> dual_gaps = {};
  /// Each feature's standard deviation, if the penalty standardizes.
  std::vector<double> scales = {};
};

/// By coordinate descent. The grid takes the place of the penalty's own alpha.
Path fit_path(const Data& data, const Options& options = {Penalty::lasso(0)}, const Grid& grid = {},
              const Execution& execution = {});
Path fit_path(const Moments& moments, const Options& options = {Penalty::lasso(0)},
              const Grid& grid = {}, const Execution& execution = {});

/// As `fit`, with an alpha for each target in place of the penalty's own. Tall data is read once.
Fit fit_each(const Data& data, const Options& options, std::span<const double> alphas,
             const Execution& execution = {});
Fit fit_each(const Moments& moments, const Options& options, std::span<const double> alphas,
             const Execution& execution = {});

}  // namespace gramfit
