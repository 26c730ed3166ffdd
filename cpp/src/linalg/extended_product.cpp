#include "linalg/extended_product.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include "support/range.hpp"

namespace gramfit::detail {
namespace {

constexpr Index kStrip = 64;
/// Passing over zeros pays from this many vectors, and up to this fraction of nonzeros.
constexpr Index kFewestVectors = 24;
constexpr double kMostNonzeros = 0.5;

double norm(const double* lane_norms, Index vector) {
  const double* lanes = lane_norms + vector * kPadding;
  return std::sqrt(kernels().dot(lanes, lanes, kPadding));
}

}  // namespace

bool ExtendedProduct::list_nonzeros(const Product& product) {
  const Vectors& a = product.a;
  const Index length = product.length;
  if (std::min(a.count, product.b.count) < kFewestVectors) return false;
  // Few columns leave the registers part empty.
  const auto width = static_cast<double>(product.b.count);
  const double fraction = kMostNonzeros * width / (width + 0.5 * kStrip);
  const auto most = static_cast<Index>(fraction * static_cast<double>(a.count * length));
  nonzeros_.resize(std::max<Index>(std::ssize(nonzeros_), most + length));
  starts_.assign(1, 0);
  for (Index i = 0; i < a.count && starts_.back() <= most; ++i) {
    starts_.push_back(starts_.back() + kernels().list_nonzeros(a.high + i * a.stride, length,
                                                               &nonzeros_[starts_.back()]));
  }
  return starts_.back() <= most;
}

bool ExtendedProduct::add_few_low_parts(const Product& product) {
  const Vectors& a = product.a;
  if (!product.triangle || a.low == nullptr || a.count < kFewestVectors) return false;
  std::vector<Index> with_low;
  for (Index i = 0; i < a.count; ++i) {
    const double* low = a.low + i * a.stride;
    if (kernels().dot(low, low, product.length) == 0) continue;
    with_low.push_back(i);
    if (5 * std::ssize(with_low) > a.count) return false;
  }
  Array sums(a.count);
  for (const Index i : with_low) {
    std::ranges::fill(sums, 0.0);
    kernels().multiply({{a.high, a.stride, a.count},
                        {a.low + i * a.stride, 0, 1},
                        product.length,
                        {sums.data(), 1, a.count}});
    sums[i] *= 2;
    for (Index j = 0; j < a.count; ++j)
      product.out.low[std::max(i, j) * product.out.stride + std::min(i, j)] += sums[j];
  }
  return true;
}

void ExtendedProduct::multiply(const Product& product) {
  Product rest = product;
  if (add_few_low_parts(product)) rest.a.low = rest.b.low = nullptr;
  multiply_all(rest);
}

void ExtendedProduct::multiply_all(const Product& product) {
  if (!list_nonzeros(product)) return kernels().multiply(product);
  const Vectors& a = product.a;
  const Vectors& b = product.b;
  const MutableVectors& out = product.out;
  constexpr Index kStride = vector_stride(kStrip);
  const auto transposed = [&](const double* vectors, Range strip, Array& rows) -> const double* {
    if (vectors == nullptr) return nullptr;
    rows.resize(std::max<Index>(std::ssize(rows), product.length * kStride));
    kernels().pack(
        {vectors + strip.begin * b.stride, Element::f64, product.length, strip.size(), 1, b.stride},
        nullptr, rows.data(), kStride);
    return rows.data();
  };
  for (Index s = 0; s * kStrip < b.count; ++s) {
    const Range strip = piece(s, kStrip, b.count);
    const Vectors rows{transposed(b.high, strip, high_), kStride, product.length,
                       transposed(b.low, strip, low_)};
    std::array<double, kStrip> norms{};
    for (Index j = 0; j < strip.size(); ++j) norms[j] = norm(product.b_norms, strip.begin + j);
    for (Index i = product.triangle ? strip.begin : 0; i < a.count; ++i) {
      if (starts_[i + 1] == starts_[i]) continue;
      const Index at = i * out.stride + strip.begin;
      kernels().multiply_nonzeros({
          .vector = {a.high + i * a.stride, a.low != nullptr ? a.low + i * a.stride : nullptr},
          .nonzeros = &nonzeros_[starts_[i]],
          .count = starts_[i + 1] - starts_[i],
          .norm = norm(product.a_norms, i),
          .rows = rows,
          .width = product.triangle ? std::min(strip.size(), i + 1 - strip.begin) : strip.size(),
          .norms = norms.data(),
          .out = {out.high + at, out.low + at},
      });
    }
  }
}

}  // namespace gramfit::detail
