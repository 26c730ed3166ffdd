// Solving the normal equations of one fit in each lane, with an estimate of the error.
#pragma once

#include "kernels/batch.hpp"
#include "kernels/simd.hpp"

namespace gramfit::detail {
namespace {

/// The usual error of a sum, relative to the lengths of its two columns. Callers add up only
/// some hundreds of terms one after another, which at worst makes 30 times this.
constexpr double kSumError = 1e-15;
/// The relative error that a result may have. For a coefficient near zero, it is relative to the
/// standard error that `kNominalRows` such rows would leave.
constexpr double kTolerance = 1e-10;
constexpr double kNominalRows = 100;
/// Below this variance inflation, no column can be collinear with others to within its rounding.
constexpr double kMostInflation = 3e5;
/// The products of two squares in this range neither overflow nor underflow.
constexpr double kLeastSquare = 1e-140;
constexpr double kMostSquare = 1e140;

constexpr Index triangle(Index rows) { return rows * (rows + 1) / 2; }

GRAMFIT_INLINE Vec choose(Bits mask, Vec yes, Vec no) {
  return from_bits((mask & bits_of(yes)) | (~mask & bits_of(no)));
}

GRAMFIT_INLINE Vec or_nan(Bits known, Vec value) {
  return choose(known, value, splat(__builtin_nan("")));
}

GRAMFIT_INLINE bool any(Bits mask) {
  std::int64_t found = 0;
  for (int lane = 0; lane < kLanes; ++lane) found |= mask[lane];
  return found != 0;
}

/// For P features, or any number if P is zero. The caller fills in `sums` and `shift`. If those are
/// `Rebased`, only the fits that are doubtful so far are written.
template <int P, bool Rebased = false>
class LaneSolver {
 public:
  static constexpr Index registers(Index p) {
    return triangle(p + 2) + (2 * p + 2) * p + 10 * (p + 1);
  }

  GRAMFIT_INLINE LaneSolver(const BatchModel& model, Vec* room, const BatchBasis* basis = nullptr)
      : model_(model), basis_(basis), room_(room) {}

  [[nodiscard]] GRAMFIT_INLINE Index features() const { return P > 0 ? P : model_.features; }
  [[nodiscard]] GRAMFIT_INLINE Vec* shift() const { return part(0); }
  [[nodiscard]] GRAMFIT_INLINE Vec* sums() const { return row(2 * features() + 2); }

  /// Writes `count` fits, starting at the place `at`.
  GRAMFIT_INLINE void solve(const BatchResults& out, Index at, Index count, Vec inflation) {
    Bits whole{};
    if (count == kLanes) {
      std::memcpy(&whole, out.rows + at, sizeof whole);
    } else {
      for (int lane = 0; lane < count; ++lane) whole[lane] = out.rows[at + lane];
    }
    enough_ = whole >= model_.min_rows;
    if constexpr (Rebased) {
      pending_ = Bits{};
      for (int lane = 0; lane < count; ++lane) {
        pending_[lane] = out.verdict[at + lane] == Verdict::doubtful ? -1 : 0;
      }
    }
    centre(inflation);
    factor();
    finish(out, at, count, __builtin_convertvector(whole, Vec));
  }

  /// After `solve`: stores a result of each fit.
  GRAMFIT_INLINE void put(double* to, Vec value, Index count) const {
    if constexpr (Rebased) value = choose(pending_, value, load_first(to, count));
    store_first(to, value, count);
  }

  /// After `solve`: writes the inverse of one fit's L, which makes its columns orthogonal.
  void propose(Index lane, double* factors) const {
    const Index p = features();
    for (Index j = 0; j < p; ++j) {
      for (Index k = j; k < p; ++k) factors[k * p + j] = row(p + 2 + j)[k][lane];
    }
  }

  /// After `solve`. Column j of the rows is at `cells + j * stride`.
  [[nodiscard]] GRAMFIT_INLINE Vec predict(const double* cells, Index stride) const {
    const Index p = features();
    Bits known = enough_;
    Vec sum = model_.intercept ? offset()[p] : Vec{};
    for (Index j = 0; j < p; ++j) {
      const Vec x = load(cells + j * stride);
      const Vec shifted = Rebased ? x : x - shift()[j];
      const Vec whole = Rebased ? x + shift()[j] : x;
      sum = multiply_add(coef()[j], model_.intercept ? shifted - offset()[j] : whole, sum);
      if (model_.ridge == nullptr) known &= ~left_out(j) | (shifted == 0);
    }
    return or_nan(known, model_.intercept ? sum + shift()[p] : sum);
  }

 private:
  [[nodiscard]] GRAMFIT_INLINE Vec* part(Index k) const { return room_ + k * (features() + 1); }
  // These run over [X y]. The offset is the mean less the shift, and the size is the sum of squares
  // before any cancellation, to which errors are in proportion.
  [[nodiscard]] GRAMFIT_INLINE Vec* offset() const { return part(1); }
  [[nodiscard]] GRAMFIT_INLINE Vec* mean() const { return part(2); }
  [[nodiscard]] GRAMFIT_INLINE Vec* size() const { return part(3); }
  [[nodiscard]] GRAMFIT_INLINE Vec* ridge() const { return part(4); }
  [[nodiscard]] GRAMFIT_INLINE Vec* inverse_pivot() const { return part(5); }
  [[nodiscard]] GRAMFIT_INLINE Vec* multipliers() const { return part(6); }
  [[nodiscard]] GRAMFIT_INLINE Vec* coef() const { return part(7); }
  /// The diagonal of the inverse.
  [[nodiscard]] GRAMFIT_INLINE Vec* variance() const { return part(8); }
  [[nodiscard]] GRAMFIT_INLINE Vec* omitted() const { return part(9); }
  [[nodiscard]] GRAMFIT_INLINE Bits left_out(Index j) const { return bits_of(omitted()[j]); }
  /// The rows of X'X, then y'X, the means of X, and the rows of an identity matrix. `factor` finds
  /// X'X = L D L', and multiplies them all by the inverse of L'.
  [[nodiscard]] GRAMFIT_INLINE Vec* row(Index i) const { return part(10) + i * features(); }

  GRAMFIT_INLINE void centre(Vec inflation) {
    const Index p = features();
    weight_ = sums()[0];
    per_weight_ = 1 / weight_;
    sound_ = (weight_ > kLeastSquare) & (weight_ < kMostSquare);
    has_constant_ = Bits{};
    for (Index i = 0; i <= p; ++i) {
      const Vec* line = sums() + triangle(i + 1);
      const Vec total = line[0];
      const Vec centre = mean()[i] = shift()[i] + (offset()[i] = total * per_weight_);
      const Vec mass = weight_ * centre;
      for (Index j = 0; j < i; ++j) row(i)[j] = multiply_add(-total, offset()[j], line[j + 1]);
      const Vec centred = multiply_add(-total, offset()[i], line[i + 1]);
      Vec squares = centred;
      size()[i] = line[i + 1];
      Bits flat = (size()[i] == 0) & (total == 0);
      // A column that is constant but for its rounding is the ordinary fit's to judge.
      sound_ &= flat | (centred > 1e-26 * mass * centre);
      if (!model_.intercept) {
        for (Index j = 0; j < i; ++j) row(i)[j] = multiply_add(mass, mean()[j], row(i)[j]);
        squares += mass * centre;
        size()[i] += mass * centre;
        if (i < p) has_constant_ |= flat & (centre != 0);
        flat &= centre == 0;
      }
      sound_ &= flat | ((size()[i] > kLeastSquare) & (size()[i] < kMostSquare));
      if (i == p) {
        target_squares_ = squares;
        total_squares_ = choose(has_constant_, centred, squares);
        break;
      }
      if (model_.ridge != nullptr) {
        Vec penalty = model_.ridge[i] * (model_.times_weight ? weight_ : inflation);
        if (model_.times_variance) penalty *= centred * per_weight_;
        squares += ridge()[i] = penalty;
        size()[i] += penalty;
      }
      omitted()[i] = from_bits(flat);
      row(i)[i] = squares;
      row(p + 1)[i] = centre;
    }
    if (p > 1) doubt_tiny_last_column(size()[p - 1]);
  }

  /// These loops cannot tell a null principal component from a column in tiny units.
  GRAMFIT_INLINE void doubt_tiny_last_column(Vec squares) {
    const Vec first = sums()[2];
    sound_ &= left_out(features() - 1) | (squares > 1e-11 * first) |
              (weight_ * mean()[0] * mean()[0] > 1e-5 * first) | left_out(0);
  }

  /// Subtracts from column j of N rows their products with the multipliers from `first` on.
  template <int N>
  GRAMFIT_INLINE void eliminate(Index i, Index j, Index first, bool identity) {
    Vec cells[N];
    for (int r = 0; r < N; ++r) cells[r] = identity ? Vec{} : row(i + r)[j];
    for (Index k = first; k < j; ++k) {
      const Vec multiplier = multipliers()[k];
      for (int r = 0; r < N; ++r) cells[r] = multiply_add(row(i + r)[k], multiplier, cells[r]);
    }
    for (int r = 0; r < N; ++r) row(i + r)[j] = cells[r];
  }

  GRAMFIT_INLINE void factor() {
    constexpr int kRows = 4;
    const Index p = features();
    for (Index j = 0; j < p; ++j) {
      for (Index k = 0; k < j; ++k) multipliers()[k] = -row(j)[k] * inverse_pivot()[k];
      Index i = j;
      for (; i + kRows <= p + 2; i += kRows) eliminate<kRows>(i, j, 0, false);
      for (; i < p + 2; ++i) eliminate<1>(i, j, 0, false);
      sound_ &= left_out(j) | (row(j)[j] > 0);
      inverse_pivot()[j] = keep(~left_out(j), 1 / row(j)[j]);
      for (i = 0; i + kRows <= j; i += kRows) eliminate<kRows>(p + 2 + i, j, i, true);
      for (; i < j; ++i) eliminate<1>(p + 2 + i, j, i, true);
      row(p + 2 + j)[j] = splat(1);
    }
  }

  /// Without an intercept, R^2 is still about the mean if the columns span a constant. This finds
  /// the fits in which they may, other than by a constant column.
  [[nodiscard]] GRAMFIT_INLINE Bits may_span_constant(Vec mean_residual) const {
    if (model_.ridge == nullptr) {
      return weight_ * mean_residual * mean_residual <= 1e-9 * target_squares_;
    }
    Bits found{};
    for (Index first = 0; first < features(); ++first) {
      Vec excess = splat(-1);
      for (Index j = first; j < features(); ++j) {
        excess += mean()[j];
        found |= excess * excess < 1e-12;
      }
    }
    return found;
  }

  /// A basis hides how nearly collinear X is. This doubts the fits in which the rounding of its
  /// cells, or of its products in double-double, could be a noticeable part of a new column.
  GRAMFIT_INLINE void doubt_collinear_columns() {
    const Index p = features();
    Vec* errors = multipliers();
    Vec share{};
    for (Index k = 0; k < p; ++k) {
      const Vec squares = size()[k] + weight_ * mean()[k] * mean()[k];
      errors[k] = square_root(basis_->rounding * basis_->rounding * squares + 1e-20 * size()[k]);
      Vec error = errors[k];
      bool mixed = false;
      for (Index j = 0; j < k; ++j) {
        error = multiply_add(splat(basis_->growth[k * p + j]), errors[j], error);
        mixed |= basis_->factors[k * p + j] != 0;
      }
      if (mixed) sound_ &= ~left_out(k);
      share = multiply_add(error * variance()[k], error, share);
    }
    sound_ &= share * static_cast<double>(p) < 1e-4;
    if (p > 1) doubt_tiny_last_column(row(p - 1)[p - 1]);
  }

  /// Of column j of X itself.
  [[nodiscard]] GRAMFIT_INLINE Vec own_coef(Index j) const {
    Vec b = coef()[j];
    for (Index k = j + 1; Rebased && k < features(); ++k) {
      b = multiply_add(splat(basis_->factors[k * features() + j]), coef()[k], b);
    }
    return b;
  }

  /// Replaces the variances by those of X's own coefficients.
  GRAMFIT_INLINE void restore_variances() {
    const Index p = features();
    Vec* inverse = multipliers();
    for (Index j = 0; j < p; ++j) {
      Vec spread{};
      for (Index k = j; k < p; ++k) inverse[k] = Vec{};
      for (Index i = j; i < p; ++i) {
        const Vec factor = splat(basis_->factors[i * p + j]);
        const Vec* line = row(p + 2 + i);
        for (Index k = i; k < p; ++k) inverse[k] = multiply_add(factor, line[k], inverse[k]);
        spread = multiply_add(inverse[i] * inverse_pivot()[i], inverse[i], spread);
      }
      variance()[j] = spread;
    }
  }

  GRAMFIT_INLINE void finish(const BatchResults& out, Index at, Index count, Vec rows) {
    const Index p = features();
    const bool least_squares = model_.ridge == nullptr;
    Vec rss = target_squares_;
    Vec intercept_variance = per_weight_;
    for (Index k = 0; k < p; ++k) {
      multipliers()[k] = row(p)[k] * inverse_pivot()[k];
      rss = multiply_add(-multipliers()[k], row(p)[k], rss);
      intercept_variance += row(p + 1)[k] * inverse_pivot()[k] * row(p + 1)[k];
    }
    Vec intercept = mean()[p];
    Vec terms = size()[p];
    Vec inflation{};
    Vec freedom = rows - (model_.intercept ? 1 : 0);
    Bits partial{};
    Bits has_intercept = enough_;
    for (Index j = 0; j < p; ++j) {
      const Vec* inverse = row(p + 2 + j);
      Vec b{};
      Vec spread{};
      for (Index k = j; k < p; ++k) {
        b = multiply_add(inverse[k], multipliers()[k], b);
        spread = multiply_add(inverse[k] * inverse_pivot()[k], inverse[k], spread);
      }
      coef()[j] = b;
      variance()[j] = spread;
      intercept = multiply_add(-b, mean()[j], intercept);
      terms = multiply_add(b * size()[j], b, terms);
      inflation = multiply_add(spread, size()[j], inflation);
      if (least_squares) {
        partial |= left_out(j);
        has_intercept &= ~left_out(j) | (mean()[j] == 0);
        freedom -= keep(~left_out(j), splat(1));
      } else {
        rss = multiply_add(-b * ridge()[j], b, rss);
      }
    }
    rss = keep(rss > 0, rss);

    // To first order, a coefficient's squared error is its variance factor times `noise`.
    const Vec noise = kSumError * kSumError * (inflation + 1) * terms;
    // Columns that need a basis have huge standard errors, which would excuse too much.
    constexpr double kRows = Rebased ? 1e4 * kNominalRows : kNominalRows;
    const Vec excess =
        noise * (1 / (kTolerance * kTolerance)) - (rss - 30 * kSumError * terms) * (1 / kRows);
    const Vec least_sum = kSumError / kTolerance * terms;
    sound_ &= (inflation < kMostInflation) & (total_squares_ >= least_sum);
    if constexpr (Rebased) {
      doubt_collinear_columns();
      if (out.standard_error != nullptr || any(pending_ & (excess > 0))) restore_variances();
    }
    for (Index j = 0; j < p; ++j) {
      const Vec b = own_coef(j);
      sound_ &= excess * variance()[j] <= b * b;
      const Bits known = least_squares ? enough_ & ~left_out(j) : enough_;
      put(out.coef + j * out.stride + at, or_nan(known, b), count);
    }
    if (model_.intercept) {
      sound_ &= excess * intercept_variance <= intercept * intercept;
    } else {
      sound_ &= has_constant_ | ~may_span_constant(intercept);
    }
    put(out.intercept + at, or_nan(has_intercept, model_.intercept ? intercept : Vec{}), count);
    put(out.r2 + at, or_nan(enough_, 1 - keep(total_squares_ > 0, rss / total_squares_)), count);

    if (double* to = out.standard_error; to != nullptr) {
      sound_ &= (rss >= least_sum) | (freedom <= 0);
      const Vec sigma2 = or_nan(enough_ & (freedom > 0), rss / freedom);
      if (model_.intercept) {
        put(to + at, or_nan(has_intercept, square_root(sigma2 * intercept_variance)), count);
        to += out.stride;
      }
      for (Index j = 0; j < p; ++j) {
        put(to + j * out.stride + at, or_nan(~left_out(j), square_root(sigma2 * variance()[j])),
            count);
      }
    }
    const Bits verdicts = enough_ & ((~sound_ & static_cast<int>(Verdict::doubtful)) |
                                     (sound_ & partial & static_cast<int>(Verdict::partial)));
    const auto bytes = __builtin_convertvector(verdicts, SimdOf<std::uint8_t, kLanes>::Type);
    if (count == kLanes && !Rebased) {
      std::memcpy(out.verdict + at, &bytes, sizeof bytes);
    } else {
      for (int lane = 0; lane < count; ++lane) {
        if (!Rebased || pending_[lane] != 0) out.verdict[at + lane] = Verdict{bytes[lane]};
      }
    }
  }

  const BatchModel model_;
  const BatchBasis* basis_;
  Vec* room_;
  Vec weight_{};
  Vec per_weight_{};
  Vec target_squares_{};
  Vec total_squares_{};
  Bits enough_{};
  Bits pending_{};
  Bits sound_{};
  Bits has_constant_{};
};

}  // namespace
}  // namespace gramfit::detail
