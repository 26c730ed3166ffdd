#include "selection/tally.hpp"

#include <algorithm>
#include <array>
#include <limits>

namespace gramfit::detail {
namespace {

constexpr double kNaN = std::numeric_limits<double>::quiet_NaN();
constexpr std::array<double, kBlockRows> kZeros{};

}  // namespace

ErrorSums empty_sums(const LeaveOneOut& job) {
  const Index targets = job.data.targets();
  return {std::vector<double>(targets), std::vector<double>(job.choices),
          std::vector<double>(job.choices),
          std::vector(job.keeps_rows ? job.data.rows() * targets : 0, kNaN)};
}

void add_row(ErrorSums& sums, Index row, double weight, const Array& errors) {
  const Index targets = std::ssize(errors);
  const Index shared = targets / std::ssize(sums.totals);
  Array totals(sums.totals.size());
  for (Index t = 0; t < targets; ++t) {
    sums.of_targets[t] += weight * errors[t] * errors[t];
    totals[t / shared] += errors[t] * errors[t];
    if (!sums.of_rows.empty()) sums.of_rows[row * targets + t] = errors[t];
  }
  for (Index c = 0; c < std::ssize(totals); ++c) {
    sums.totals[c] += weight * totals[c];
    sums.squared_totals[c] += weight * totals[c] * totals[c];
  }
}

Tally::Tally(const LeaveOneOut& job, Range rows, std::span<ErrorSums> total)
    : job_(job),
      total_(total),
      end_(rows.end),
      block_{rows.begin, rows.begin},
      gains_(std::ssize(total), kBlockRows),
      row_totals_(job.choices < job.data.targets() ? gains_.count() : 0, kBlockRows),
      squares_((job.data.targets() + 1) * total.size()),
      squared_totals_(job.choices * total.size()) {}

bool Tally::next_block() {
  job_.pool.poll();
  block_ = {block_.end, std::min(block_.end + kBlockRows, end_)};
  if (block_.size() == 0) return false;
  std::ranges::fill(weights_, 0.0);
  job_.data.read_weights(block_, weights_.data());
  return true;
}

void Tally::note_refits() {
  for (Index k = 0; k < gains_.count(); ++k) {
    for (Index i = 0; i < block_.size(); ++i) {
      if (gains_[k][i] == 0 && weights_[i] > 0) refits_.emplace_back(k, block_.begin + i);
    }
  }
}

void Tally::add(Index target, const double* y, const Vectors& fitted) {
  const Index alphas = gains_.count();
  const Index targets = job_.data.targets();
  const Index shared = targets / job_.choices;
  const bool ends = (target + 1) % shared == 0;
  pencil_kernels().add_squared_errors(
      {y, fitted, gains_.vectors(), weights(), &squares_[target * alphas],
       shared > 1 ? row_totals_.out() : MutableVectors{},
       ends ? &squared_totals_[target / shared * alphas] : nullptr});
  for (Index k = 0; job_.keeps_rows && k < alphas; ++k) {
    for (Index i = 0; i < block_.size(); ++i) {
      if (weights_[i] == 0) continue;
      total_[k].of_rows[(block_.begin + i) * targets + target] =
          (y[i] - fitted.high[k * fitted.stride + i]) * gains_[k][i];
    }
  }
}

void Tally::add_pooled(const Vectors& lengths) {
  pencil_kernels().add_squared_errors({kZeros.data(),
                                       lengths,
                                       gains_.vectors(),
                                       weights(),
                                       squares_.data(),
                                       {},
                                       squared_totals_.data()});
}

void Tally::add_own(Index first_target, Index alpha, const Vectors& residuals) {
  own_alpha_ = alpha;
  pencil_kernels().add_squared_errors({kZeros.data(),
                                       residuals,
                                       {gains_[alpha], 0, 1},
                                       weights(),
                                       &squares_[gains_.count() + first_target]});
}

void Tally::finish() { gains_ = row_totals_ = VectorBuffer(0, 0); }

void Tally::add_to_total() const {
  const Index alphas = std::ssize(total_);
  const Index targets = job_.data.targets();
  for (Index k = 0; k < alphas; ++k) {
    ErrorSums& sums = total_[k];
    for (Index c = 0; c < job_.choices; ++c)
      sums.squared_totals[c] += squared_totals_[c * alphas + k];
    if (own_alpha_) {
      sums.totals[0] += squares_[k];
      for (Index t = 0; t < targets; ++t)
        sums.of_targets[t] += k == own_alpha_ ? squares_[alphas + t] : kNaN;
      continue;
    }
    for (Index t = 0; t < targets; ++t) {
      sums.of_targets[t] += squares_[t * alphas + k];
      sums.totals[job_.choices > 1 ? t : 0] += squares_[t * alphas + k];
    }
  }
  for (const auto& [k, row] : refits_) total_[k].high_leverage.push_back(row);
}

std::vector<ErrorSums> tally_rows(const LeaveOneOut& job, Index alphas, Index work,
                                  const std::function<void(Tally&)>& count) {
  const Index rows = job.data.rows();
  const Index most_parts = std::clamp<Index>(3'200'000 / (alphas * job.data.targets()), 4, 128);
  const Index height = kBlockRows * std::max(1 + 4'000'000 / (kBlockRows * work),
                                             ceil_div(rows, most_parts * kBlockRows));
  std::vector<ErrorSums> total(alphas, empty_sums(job));
  std::vector<std::optional<Tally>> parts(ceil_div(rows, height));
  job.pool.split(rows, height, [&](Range own) {
    Tally& tally = parts[own.begin / height].emplace(job, own, total);
    count(tally);
    tally.finish();
  });
  for (const auto& part : parts) {
    if (part) part->add_to_total();
  }
  return total;
}

}  // namespace gramfit::detail
