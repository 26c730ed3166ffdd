#include "linalg/outer_sums.hpp"

#include <algorithm>

namespace gramfit::detail {

bool OuterSums::suits(const VectorSource& source) {
  // Beyond this, the sums come from too far to be added to at every step.
  constexpr Index kMostProducts = 1'500'000;
  return source.lends && outer_kernels() != nullptr &&
         (source.vectors <= kOuterFewest || source.vectors >= outer_kernels()->fewest_in_blocks) &&
         source.vectors * source.shared <= kMostProducts;
}

OuterSums::OuterSums(const VectorSource& source)
    : source_(source),
      loan_{.contiguous = std::vector<Contiguous>(padded(source.vectors)),
            .shift = Array(padded(source.vectors))},
      workspace_(outer_kernels()->workspace(source.vectors, source.shared)) {}

void OuterSums::reset_loan(const Panel& panel) {
  for (Index i = 0; i < source_.vectors; ++i) {
    loan_.contiguous[i] = {panel.slice(i, 1).high, false};
  }
  std::ranges::fill(loan_.shift, 0.0);
  loan_.interleaved.clear();
  loan_.scale = nullptr;
}

void OuterSums::add(Range elements, Index length, Panel& panel, const MutableVectors& out,
                    ThreadPool& pool) {
  const auto add_products = outer_kernels()->add;
  reset_loan(panel);
  for (Index first = elements.begin; first < elements.end; first += length) {
    const Index last = std::min(first + length, elements.end);
    // Only packed vectors can be padded.
    panel.loan = (last - first) % kPadding == 0 ? &loan_ : nullptr;
    if (panel.loan == nullptr) reset_loan(panel);
    loan_.ahead.clear();
    source_.fill({first, last}, panel);
    add_products({.vectors = source_.vectors,
                  .shared = source_.shared,
                  .among_shared = source_.among_shared,
                  .length = padded(last - first),
                  .contiguous = loan_.contiguous.data(),
                  .shift = loan_.shift.data(),
                  .interleaved = loan_.interleaved.data(),
                  .interleaved_count = std::ssize(loan_.interleaved),
                  .scale = loan_.scale,
                  .erase = loan_.erase,
                  .ahead = {loan_.ahead.data(), std::ssize(loan_.ahead)},
                  .workspace = workspace_.data(),
                  .out = out,
                  .settles = (last - elements.begin) % kOuterLength == 0,
                  .finishes = last == elements.end});
    if (source_.vectors > 64) pool.poll();
  }
}

}  // namespace gramfit::detail
