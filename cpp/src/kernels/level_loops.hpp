// The loops of `LevelKernels`.
#pragma once

#include "kernels/levels.hpp"
#include "kernels/simd.hpp"

namespace gramfit::detail {
namespace {
namespace level_loops {

/// One level's cells in a table of width W.
template <int W>
using Row = typename SimdOf<double, W>::Type;

template <int W>
GRAMFIT_INLINE Row<W> get(const double* table, Index level) {
  Row<W> row;
  std::memcpy(&row, table + level * W, sizeof row);
  return row;
}

template <int W>
GRAMFIT_INLINE void put(double* table, Index level, Row<W> row) {
  std::memcpy(table + level * W, &row, sizeof row);
}

template <int W>
GRAMFIT_INLINE void add(double* table, Index level, Row<W> row) {
  put<W>(table, level, get<W>(table, level) + row);
}

/// The first W lanes.
template <int W>
GRAMFIT_INLINE Row<W> narrowed(Vec row) {
  return [&]<int... Lane>(std::integer_sequence<int, Lane...>) __attribute__((always_inline)) {
    return __builtin_shufflevector(row, row, Lane...);
  }(std::make_integer_sequence<int, W>{});
}

/// Calls `body.operator()<width>()`.
template <int W = kLanes, class Body>
GRAMFIT_INLINE void with_width(Index width, const Body& body) {
  if (width == W) {
    body.template operator()<W>();
  } else if constexpr (W > 2) {
    with_width<W / 2>(width, body);
  }
}

/// As many rows as a register has lanes. Unless `Weighted`, all are there, with weight one.
template <int W, bool Weighted>
struct Tile {
  const RowPass& pass;
  Index first;
  const double* weights;

  template <class Body>
  GRAMFIT_INLINE void each_row(const Body& body) const {
    GRAMFIT_UNROLL
    for (int i = 0; i < kLanes; ++i) {
      if (!Weighted || weights[i] != 0) body(i);
    }
  }

  GRAMFIT_INLINE void read(Vec (&rows)[kLanes]) const {
    GRAMFIT_UNROLL
    for (int lane = 0; lane < kLanes; ++lane) {
      rows[lane] = Vec{};
      if (lane >= W || pass.columns[lane] == nullptr) continue;
      const double* cells = pass.columns[lane] + first;
      prefetch(cells, 128);
      rows[lane] = (Weighted ? load_first(cells, lesser(pass.rows - first, kLanes)) : load(cells)) -
                   pass.shifts[lane];
      if constexpr (Weighted) rows[lane] = keep(load(weights) != 0, rows[lane]);
    }
    transpose(rows);
  }

  GRAMFIT_INLINE void write_residuals() const {
    Vec rows[kLanes];
    read(rows);
    for (Index f = 0; f < pass.factor_count && pass.factors[0].effects != nullptr; ++f) {
      const FactorTables factor = pass.factors[f];
      each_row([&](int i) {
        const double* effects = factor.effects + Index{factor.codes[first + i]} * W;
        rows[i] -= W == kLanes ? load(effects) : load_first(effects, W);
      });
    }
    transpose(rows);
    GRAMFIT_UNROLL
    for (int lane = 0; lane < W; ++lane) {
      if (pass.columns[lane] != nullptr) store(pass.out[lane] + first, rows[lane]);
    }
  }

  /// Returns their weighted squares.
  GRAMFIT_INLINE Row<W> sum_residuals() const {
    Vec wide[kLanes];
    read(wide);
    Row<W> rows[kLanes];
    GRAMFIT_UNROLL
    for (int i = 0; i < kLanes; ++i) rows[i] = narrowed<W>(wide[i]);
    for (Index f = 0; f < pass.factor_count && pass.factors[0].effects != nullptr; ++f) {
      const FactorTables factor = pass.factors[f];
      each_row([&](int i) { rows[i] -= get<W>(factor.effects, factor.codes[first + i]); });
    }
    Row<W> squares = {};
    each_row([&](int i) {
      const Row<W> row = rows[i];
      if constexpr (Weighted) rows[i] *= weights[i];
      squares += rows[i] * row;
    });
    for (Index f = 0; f < pass.factor_count; ++f) {
      const FactorTables factor = pass.factors[f];
      each_row([&](int i) { add<W>(factor.sums, factor.codes[first + i], rows[i]); });
    }
    return squares;
  }
};

GRAMFIT_INLINE bool are_ones(const double* weights) {
  const Vec excess = load(weights) - 1;
  const Vec squares = excess * excess;
  return lane_sums<1>(&squares)[0] == 0;
}

template <int W, class Body>
GRAMFIT_INLINE void each_tile(const RowPass& pass, const Body& body) {
  for (Index first = 0; first < pass.rows; first += kLanes) {
    const Index count = lesser(pass.rows - first, kLanes);
    if (count == kLanes && (pass.weights == nullptr || are_ones(pass.weights + first))) {
      body(Tile<W, false>{pass, first, nullptr});
      continue;
    }
    double weights[kLanes];
    store(weights, pass.weights != nullptr ? load_first(pass.weights + first, count)
                                           : keep(~last_lanes(kLanes - count), splat(1)));
    body(Tile<W, true>{pass, first, weights});
  }
}

inline void pass_rows(const RowPass& given) {
  with_width(given.width, [pass = given]<int W>() {
    for (Index f = 0; f < pass.factor_count; ++f) {
      const FactorTables factor = pass.factors[f];
      for (Index i = 0; factor.scattered && i < pass.rows; ++i) {
        if (factor.effects != nullptr) prefetch(factor.effects, Index{factor.codes[i]} * W);
        if (pass.squares != nullptr) prefetch(factor.sums, Index{factor.codes[i]} * W);
      }
    }
    if (pass.squares == nullptr) {
      each_tile<W>(pass,
                   [](const auto& tile) __attribute__((always_inline)) { tile.write_residuals(); });
      for (int lane = 0; lane < W; ++lane) {  // a register may be shorter than the padding
        for (Index i = pass.rows; pass.columns[lane] != nullptr && i % kPadding != 0; ++i)
          pass.out[lane][i] = 0;
      }
      return;
    }
    Row<W> squares = {};
    each_tile<W>(pass, [&](const auto& tile)
                           __attribute__((always_inline)) { squares += tile.sum_residuals(); });
    add<W>(pass.squares, 0, squares);
  });
}

/// For `count` factors, which is a constant where the caller can make it one.
template <int W>
GRAMFIT_INLINE void centre_groups(const GroupPass pass, const FactorTables* __restrict factors,
                                  Index count) {
  const bool has_effects = factors[0].effects != nullptr;
  const auto effect = [&](Index cell) __attribute__((always_inline)) {
    Row<W> sum = get<W>(factors[0].effects, factors[0].codes[cell]);
    for (Index f = 1; f < count; ++f) sum += get<W>(factors[f].effects, factors[f].codes[cell]);
    return sum;
  };
  const auto weighted = [&](Index cell, Row<W> row) __attribute__((always_inline)) {
    return pass.weights != nullptr ? row * pass.weights[cell] : row;
  };
  for (Index g = 0; g < pass.groups; ++g) {
    const Index begin = pass.starts[g];
    const Index end = pass.starts[g + 1];
    Row<W> mean = pass.totals != nullptr ? -get<W>(pass.totals, g) : Row<W>{};
    for (Index cell = begin; has_effects && cell < end; ++cell) {
      mean += weighted(cell, effect(cell));
    }
    mean *= pass.inverse_masses[g];
    if (factors[0].sums == nullptr) {
      put<W>(pass.totals, g, -mean);
      continue;
    }
    for (Index cell = begin; cell < end; ++cell) {
      const Row<W> centred = weighted(cell, has_effects ? effect(cell) - mean : -mean);
      for (Index f = 0; f < count; ++f) add<W>(factors[f].sums, factors[f].codes[cell], centred);
    }
  }
}

inline void pass_groups(const GroupPass& pass) {
  with_width(pass.width, [&]<int W>() {
    if (pass.factor_count > 2) return centre_groups<W>(pass, pass.factors, pass.factor_count);
    const FactorTables few[] = {pass.factors[0], pass.factors[pass.factor_count - 1]};
    pass.factor_count == 1 ? centre_groups<W>(pass, few, 1) : centre_groups<W>(pass, few, 2);
  });
}

inline void add_symmetric(const SparseRows& triangle, Index width, const double* table,
                          double* out) {
  with_width(width, [=, a = triangle]<int W>() {
    for (Index i = 0; i < a.rows; ++i) {
      const Row<W> own = get<W>(table, i);
      Row<W> sum = own * a.diagonal[i];
      for (Index at = a.starts[i], end = a.starts[i + 1]; at < end; ++at) {
        sum += get<W>(table, a.columns[at]) * a.values[at];
        add<W>(out, a.columns[at], own * a.values[at]);
      }
      add<W>(out, i, sum);
    }
  });
}

inline void substitute(const SparseRows& steps, const std::int32_t* order, Index width,
                       double* table) {
  with_width(width, [=, a = steps]<int W>() {
    for (Index k = 0; k < a.rows; ++k) {
      const Row<W> own = get<W>(table, order[k]);
      for (Index at = a.starts[k], end = a.starts[k + 1]; at < end; ++at) {
        add<W>(table, a.columns[at], own * a.values[at]);
      }
    }
    for (Index k = a.rows; k-- > 0;) {
      Row<W> sum = get<W>(table, order[k]) * a.diagonal[k];
      for (Index at = a.starts[k], end = a.starts[k + 1]; at < end; ++at) {
        sum += get<W>(table, a.columns[at]) * a.values[at];
      }
      put<W>(table, order[k], sum);
    }
  });
}

inline void dot(Index levels, Index width, const double* a, const double* b, const double* scale,
                double* out) {
  with_width(width, [=]<int W>() {
    Row<W> sum = {};
    for (Index i = 0; i < levels; ++i) {
      sum += get<W>(a, i) * (scale != nullptr ? get<W>(b, i) * scale[i] : get<W>(b, i));
    }
    put<W>(out, 0, sum);
  });
}

inline void add_scaled(Index levels, Index width, const double* a, const double* factors,
                       const double* b, double* out) {
  with_width(width, [=]<int W>() {
    const Row<W> factor = get<W>(factors, 0);
    for (Index i = 0; i < levels; ++i) put<W>(out, i, get<W>(a, i) + factor * get<W>(b, i));
  });
}

}  // namespace level_loops
}  // namespace
}  // namespace gramfit::detail
