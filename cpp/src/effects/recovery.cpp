#include "effects/recovery.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <utility>

#include "effects/connections.hpp"
#include "support/random.hpp"

namespace gramfit::detail {
namespace {

constexpr double kUnknown = std::numeric_limits<double>::quiet_NaN();
/// Effects in the null space are of about unit size, and err by far less than this.
constexpr double kNullNoise = 1e-5;

}  // namespace

Recovery::Recovery(const Design& design, const Dataset& data, const Projection& projection,
                   ThreadPool& pool)
    : design_(design), data_(data), projection_(projection), null_(projection.null_effects()) {
  bool constant = true;
  for (Index f = 0; f < design.factors() && !null_.empty(); ++f) {
    double first = kUnknown;
    for (Index l = design.levels_of(f).begin; l < design.levels_of(f).end; ++l) {
      if (design.counts()[l] == 0) continue;
      if (std::isnan(first)) first = null_[l];
      constant = constant && std::abs(null_[l] - first) < kNullNoise;
    }
  }
  if (constant) null_.clear();

  if (design.singletons().empty()) return;
  std::vector<bool> fitted(design.levels());
  for (const auto [row, own] : design.singletons()) {
    lone_rows_.push_back(row);
    fitted[design.level(own, row)] = true;
  }
  std::ranges::sort(lone_rows_);
  for (const Index row : lone_rows_) {
    for (Index f = 0; f < design.factors(); ++f) {
      const Index level = design.level(f, row);
      if (design.counts()[level] > 0 || fitted[level]) continue;
      free_levels_.push_back(level);
      fitted[level] = true;
    }
  }
  lone_ = data.take(lone_rows_, pool);
  try {
    lone_->refuse_bad_cells(pool);
  } catch (const BadValue&) {
    data.refuse_bad_cells(pool);  // which gives the row its own number
  }
}

void Recovery::fit_singletons(std::span<const double> combination,
                              std::vector<double>& effects) const {
  if (!lone_) return;
  const Index p = data_.features();
  const Range rows{0, lone_->rows()};
  Array values(padded(rows.size()));
  const MutableVectors out{values.data(), 0, 1};
  lone_->x().multiply(rows, {0, p}, nullptr, {combination.data(), 0, 1}, out);
  lone_->y().multiply(rows, {0, data_.targets()}, nullptr, {&combination[p], 0, 1}, out);
  for (Index k = rows.size(); k-- > 0;) {
    const auto [row, own] = design_.singletons()[k];
    double rest = values[std::ranges::lower_bound(lone_rows_, row) - lone_rows_.begin()];
    for (Index f = 0; f < design_.factors(); ++f) {
      if (f != own) rest -= effects[design_.level(f, row)];
    }
    effects[design_.level(own, row)] = rest;
  }
}

void Recovery::centre(Index factor, std::vector<double>& effects) const {
  Components components(design_, factor);
  components.link_by(0);
  const Range levels = design_.levels_of(factor);
  std::vector<double> masses(levels.size());
  std::vector<double> means(levels.size());
  std::int32_t last = 0;
  for (std::int32_t code = 0; code < levels.size(); ++code) {
    const double mass = design_.masses()[levels.begin + code];
    if (mass == 0) continue;
    last = components.find(code);
    masses[last] += mass;
    means[last] += mass / masses[last] * (effects[levels.begin + code] - means[last]);
  }
  for (std::int32_t code = 0; code < levels.size(); ++code) {
    effects[levels.begin + code] -= means[components.find(code)];
  }
  // For each level of the first factor, a level of this one that it meets.
  Codes met(design_.factor(0).levels, last);
  for (Index i = 0; components.count() > 1 && i < design_.rows(); ++i) {
    if (design_.is_observed(i)) met[design_.factor(0).codes[i]] = design_.factor(factor).codes[i];
  }
  for (Index l = design_.levels_of(0).begin; const std::int32_t code : met) {
    effects[l++] += means[components.find(code)];
  }
}

std::vector<double> Recovery::effects(std::span<const double> combination) const {
  std::vector<double> each = projection_.effects(combination, 0);
  for (Index f = 1; f < design_.factors(); ++f) centre(f, each);
  for (Index l = 0; l < design_.levels(); ++l) {
    if (design_.counts()[l] == 0) each[l] = kUnknown;
  }
  for (const Index level : free_levels_) each[level] = 0;
  fit_singletons(combination, each);
  return each;
}

double Recovery::slack(Index column) const {
  const Projection::Column& own = projection_.column(column);
  return 8 * own.rounding / std::sqrt(design_.weight());
}

std::optional<Domain> Recovery::domain(std::span<const Array> explained, Index regressors) const {
  if (explained.empty() && null_.empty() && free_levels_.empty()) return std::nullopt;
  // As in `domain_of`, the relations are summed into one, each over its tolerance.
  const Array random = random_vector(std::ssize(explained) + std::ssize(free_levels_), regressors);
  std::vector<double> combination(data_.features() + data_.targets());
  for (Index d = 0; const Array& relation : explained) {
    double tolerance = 1e-100;
    for (Index j = 0; j < std::ssize(relation); ++j) {
      const Projection::Column& column = projection_.column(j);
      const double spread = column.size / std::sqrt(design_.weight());
      tolerance +=
          std::abs(relation[j]) * (1e-8 * spread + 1e-13 * std::abs(column.shift) + slack(j));
    }
    kernels().add_scaled(combination.data(), (2 + random[d++]) / tolerance, relation.data(),
                         std::ssize(relation));
  }
  std::vector<double> each = projection_.effects(combination, 0);
  for (Index l = 0; l < std::ssize(null_); ++l) each[l] += null_[l] / kNullNoise;
  for (Index k = std::ssize(explained); const Index level : free_levels_) {
    each[level] = random[k++] / kNullNoise;
  }
  fit_singletons(combination, each);

  Domain domain{.factors = {combination.begin(), combination.begin() + regressors},
                .tolerance = 3 * static_cast<double>(explained.size() + 1)};
  for (Index f = 0; f < design_.factors(); ++f) {
    const Range levels = design_.levels_of(f);
    for (Index l = levels.begin; l < levels.end; ++l) domain.factors.push_back(-each[l]);
  }
  return domain;
}

Index Recovery::constant_within(Index column) const {
  if (!projection_.column(column).is_absorbed()) return -1;
  const double tolerance = slack(column);
  const auto is_constant = [&](Index f) {
    std::vector<double> values(design_.factor(f).levels, kUnknown);
    std::array<double, 256> cells{};
    for (Index b = 0; b * std::ssize(cells) < design_.rows(); ++b) {
      const Range rows = piece(b, std::ssize(cells), design_.rows());
      data_.x().read_columns(rows, {column, column + 1}, nullptr, cells.data(), 0);
      for (Index i = rows.begin; i < rows.end; ++i) {
        if (!design_.is_observed(i)) continue;
        const double cell = cells[i - rows.begin];
        if (std::abs(cell - std::exchange(values[design_.factor(f).codes[i]], cell)) > tolerance) {
          return false;
        }
      }
    }
    return true;
  };
  for (Index f = 0; f < design_.factors(); ++f) {
    if (design_.factors() == 1 || is_constant(f)) return f;
  }
  return -1;
}

}  // namespace gramfit::detail
