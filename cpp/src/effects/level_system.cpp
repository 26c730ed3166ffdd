#include "effects/level_system.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

namespace gramfit::detail {
namespace {

/// Up to this many levels, beside the largest factor's, are factored exactly.
constexpr Index kDenseLevels = 400;
/// A pass over the cells takes as long as forming S takes to visit each of them so many times.
constexpr double kVisitsPerPass = 4;
/// The passes that a stronger preconditioner costs, beside forming S. If S is too large to form,
/// it costs the second number, and its iterations are slower too.
constexpr double kPassesToStrengthen = 10;
constexpr double kPassesWithoutSchur = 120;
/// A restart loses the small eigenvalues, of which three sparsely linked factors can have
/// thousands.
constexpr Index kMostIterations = 30'000;

/// Rounding leaves a little of the sums outside the range of S, so the residual of one solve cannot
/// safely fall below this fraction of their energy.
constexpr double kGreatestGain = 1e-22;
/// Smaller eigenvalues cannot be told from the null space.
constexpr double kLeastEigenvalue = 1e-9;

Array inverse_masses(const Design& design, Index levels) {
  Array each(levels);
  for (Index i = 0; i < levels; ++i) {
    const double mass = design.masses()[i];
    each[i] = mass > 0 ? 1 / mass : 0;
  }
  return each;
}

Lanes dot(Index levels, Index width, const double* a, const double* b,
          const double* scale = nullptr) {
  Lanes out = {};
  level_kernels().dot(levels, width, a, b, scale, out.data());
  return out;
}

}  // namespace

/// Conjugate gradients under one preconditioner, with a separate recurrence in each lane.
class LevelSystem::Iteration {
 public:
  Iteration(LevelSystem& system, Index width, double* effects, Array& residual)
      : system_(system),
        levels_(system.cells_.levels()),
        width_(width),
        effects_(effects),
        residual_(residual),
        direction_(residual.size()),
        scratch_(residual.size()) {
    turn();
  }

  /// The preconditioned square of each residual.
  [[nodiscard]] const Lanes& norms() const { return norms_; }
  [[nodiscard]] bool is_stuck(Index lane) const { return stuck_[lane]; }

  /// Moves the active lanes, and returns the energy that each one gains.
  Lanes step(const std::array<bool, kPadding>& active) {
    system_.multiply(width_, direction_.data(), scratch_.data());
    const Lanes curvature = dot(levels_, width_, direction_.data(), scratch_.data());
    Lanes forward = {};
    Lanes back = {};
    Lanes gains = {};
    for (Index lane = 0; lane < width_; ++lane) {
      stuck_[lane] |= !active[lane] || !(curvature[lane] > 1e-3 * kLeastEigenvalue * norms_[lane]);
      if (stuck_[lane]) continue;
      forward[lane] = norms_[lane] / curvature[lane];
      back[lane] = -forward[lane];
      gains[lane] = forward[lane] * norms_[lane];
      history_[lane].push_back({1 / forward[lane], ratios_[lane]});
    }
    const auto add_scaled = level_kernels().add_scaled;
    add_scaled(levels_, width_, effects_, forward.data(), direction_.data(), effects_);
    add_scaled(levels_, width_, residual_.data(), back.data(), scratch_.data(), residual_.data());
    turn();
    return gains;
  }

  /// Lowers the system's least eigenvalue until it is below those of a lane's Lanczos matrix.
  void learn_spectrum(Index lane) {
    if (history_[lane].empty()) return;
    const auto is_below = [&](double value) {
      double deficit = 0;  // of a pivot of the shifted matrix, against that of the matrix itself
      double last = 1;
      for (const auto [pivot, ratio] : history_[lane]) {
        deficit = value + ratio * last * deficit / (last - deficit);
        if (deficit >= pivot) return false;
        last = pivot;
      }
      return true;
    };
    double least = system_.least_eigenvalue_.value_or(0.5);
    while (least > kLeastEigenvalue && !is_below(least)) least /= 2;
    system_.least_eigenvalue_ = least;
  }

 private:
  struct Step {
    double pivot;
    double ratio;
  };

  void turn() {
    scratch_ = residual_;
    system_.preconditioner_.solve(width_, scratch_.data());
    const Lanes before =
        std::exchange(norms_, dot(levels_, width_, residual_.data(), scratch_.data()));
    for (Index lane = 0; lane < width_; ++lane) {
      ratios_[lane] = before[lane] > 0 && !stuck_[lane] ? norms_[lane] / before[lane] : 0;
    }
    level_kernels().add_scaled(levels_, width_, scratch_.data(), ratios_.data(), direction_.data(),
                               direction_.data());
  }

  LevelSystem& system_;
  Index levels_;
  Index width_;
  double* effects_;
  Array& residual_;
  Array direction_;
  Array scratch_;
  Lanes norms_ = {};
  Lanes ratios_ = {};
  std::array<bool, kPadding> stuck_ = {};
  std::array<std::vector<Step>, kPadding> history_;
};

LevelSystem::LevelSystem(const Design& design, ThreadPool& pool)
    : pool_(pool),
      cells_(design, pool),
      inverse_masses_(inverse_masses(design, cells_.levels())),
      preconditioner_(LevelPreconditioner::diagonal(inverse_masses_)) {
  // Three factors are often nearly redundant, which does not slow an exact elimination.
  if (cells_.factors() < 2 || cells_.levels() > kDenseLevels) return;
  strengthen(40 + 1e7 / static_cast<double>(cells_.size() + 1));
}

bool LevelSystem::strengthen(double iterations) {
  if (strengthened_ || iterations < kPassesToStrengthen) return false;
  const Links& links = links_ ? *links_ : links_.emplace(cells_, pool_);
  const auto pass = kVisitsPerPass * static_cast<double>(cells_.size() * cells_.factors() + 1);
  const double cost = kPassesToStrengthen + links.work() / pass;
  if (iterations < std::min(cost, kPassesWithoutSchur)) return false;
  if (cost <= kPassesWithoutSchur) {
    schur_ = links.schur_complement(cells_.size() + kDenseLevels * kDenseLevels, pool_);
  }
  links_.reset();
  preconditioner_ =
      schur_ && cells_.levels() <= kDenseLevels
          ? LevelPreconditioner::exact(*schur_, inverse_masses_)
          : LevelPreconditioner::approximate(cells_, schur_ ? &*schur_ : nullptr, pool_);
  least_eigenvalue_.reset();
  strengthened_ = true;
  return true;
}

void LevelSystem::multiply(Index width, const double* effects, double* out) {
  pool_.poll();
  if (!schur_) return cells_.multiply(width, effects, out, pool_);
  std::fill_n(out, cells_.levels() * width, 0.0);
  level_kernels().add_symmetric(schur_->view(), width, effects, out);
}

double LevelSystem::least_eigenvalue() const {
  return least_eigenvalue_.value_or(kLeastEigenvalue);
}

LevelSystem::Reduced LevelSystem::reduce(Index width, double* sums) {
  const Index levels = cells_.levels();
  const double* totals = sums + levels * width;
  Reduced result{width, sums};
  result.eliminated = dot(cells_.groups(), width, totals, totals, cells_.inverse_masses().data());
  result.size = dot(levels, width, sums, sums, inverse_masses_.data());
  cells_.eliminate(width, sums, pool_);
  Array rough(sums, sums + levels * width);
  preconditioner_.solve(width, rough.data());
  const Lanes norms = dot(levels, width, sums, rough.data());
  for (Index lane = 0; lane < width; ++lane) {
    result.energy[lane] = result.eliminated[lane] + norms[lane] / least_eigenvalue();
    result.size[lane] = std::max(result.size[lane] + result.eliminated[lane], norms[lane]);
  }
  return result;
}

void LevelSystem::solve(const Reduced& sums, const Lanes& squares, const Lanes& negligible,
                        double tolerance) {
  const Index width = sums.width;
  Array residual(sums.table, sums.table + cells_.levels() * width);
  std::fill_n(sums.table, residual.size(), 0.0);
  Lanes gained = sums.eliminated;
  std::optional<Iteration> iteration(std::in_place, *this, width, sums.table, residual);
  Lanes before = {};
  for (Index steps = 0; steps < kMostIterations; ++steps) {
    std::array<bool, kPadding> active = {};
    // At the latest rate, which tends to flatter the rest.
    double steps_left = 0;
    for (Index lane = 0; lane < width; ++lane) {
      const double norm = iteration->norms()[lane];
      const double wanted =
          std::max(tolerance * tolerance * (squares[lane] - gained[lane]), negligible[lane]);
      const auto goal = [&] {
        return std::max(wanted * least_eigenvalue(), kGreatestGain * sums.size[lane]);
      };
      if (iteration->is_stuck(lane)) continue;
      if (norm <= goal() || !least_eigenvalue_) iteration->learn_spectrum(lane);
      active[lane] = norm > goal();
      if (!active[lane] || steps < 2) continue;
      const double rate = std::min(norm / before[lane], 0.99);
      steps_left = std::max(steps_left, std::log(goal() / norm) / std::log(rate));
    }
    if (std::ranges::count(active, true) == 0) break;
    if (strengthen(std::max(steps_left, steps_left > 5 ? static_cast<double>(steps) : 0))) {
      iteration.emplace(*this, width, sums.table, residual);
    }
    before = iteration->norms();
    const Lanes gains = iteration->step(active);
    for (Index lane = 0; lane < width; ++lane) gained[lane] += gains[lane];
  }
  for (Index lane = 0; lane < width; ++lane) iteration->learn_spectrum(lane);
  cells_.substitute(width, sums.table, pool_);
}

}  // namespace gramfit::detail
