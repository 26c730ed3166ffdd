#include "convert.hpp"

#include <bit>
#include <string>
#include <string_view>

#include "arrow.hpp"

namespace gramfit::bindings {
namespace {

Element element_of(const py::dtype& type) {
  constexpr char kSwapped = std::endian::native == std::endian::little ? '>' : '<';
  const char kind = type.byteorder() == kSwapped ? '?' : type.kind();
  const auto size = type.itemsize();
  if (kind == 'f' && (size == 8 || size == 4)) return size == 8 ? Element::f64 : Element::f32;
  if (kind == 'i' && (size == 8 || size == 4)) return size == 8 ? Element::i64 : Element::i32;
  if (kind == 'u' && (size == 8 || size == 1)) return size == 8 ? Element::u64 : Element::u8;
  if (kind == 'b') return Element::boolean;
  throw py::type_error("the core cannot read arrays of type " + std::string(py::str(type)));
}

/// The array keeps its mask alive.
Gaps gaps_of(const py::array& array) {
  if (std::string_view(Py_TYPE(array.ptr())->tp_name) != "MaskedArray") return {};
  const py::object held = array.attr("_mask");
  if (!py::isinstance<py::array>(held)) return {};
  const auto mask = py::reinterpret_borrow<py::array>(held);
  return {static_cast<const std::uint8_t*>(mask.data()), mask.strides(0),
          mask.ndim() == 1 ? 0 : mask.strides(1)};
}

/// As in numpy, a stride that is never taken may be anything.
bool is_aligned(const py::array& array) {
  const auto size = array.itemsize();
  bool aligned = reinterpret_cast<std::uintptr_t>(array.data()) % size == 0;
  for (py::ssize_t axis = 0; axis < array.ndim(); ++axis) {
    aligned = aligned && (array.shape(axis) == 1 || array.strides(axis) % size == 0);
  }
  return aligned || array.size() == 0;
}

SparseView to_sparse(const py::tuple& parts) {
  const auto name = parts[0].cast<std::string>();
  using Format = SparseView::Format;
  const Format format = name == "csr" ? Format::csr : name == "csc" ? Format::csc : Format::coo;
  return {format,
          parts[1].cast<Index>(),
          parts[2].cast<Index>(),
          to_dense(parts[3]),
          to_dense(parts[4]),
          to_dense(parts[5])};
}

}  // namespace

DenseView to_dense(py::handle block) {
  if (py::isinstance<py::tuple>(block)) {
    const auto parts = py::reinterpret_borrow<py::tuple>(block);
    DenseView view = to_dense(parts[0]);
    if (view.element != Element::i32 || view.cols != 1) throw py::type_error("codes must be int32");
    view.element = Element::indicator;
    view.cols = parts[1].cast<Index>();
    view.col_stride = 0;
    view.first_level = parts[2].cast<std::int32_t>();
    if (parts.size() == 3) return view;
    const DenseView values = to_dense(parts[3]);
    if (values.element != Element::f64 || values.rows != view.rows || values.cols != 1 ||
        (values.rows > 1 && values.row_stride != 1)) {
      throw py::type_error("an interaction's values must be one contiguous float64 for each row");
    }
    return interaction(view, static_cast<const double*>(values.data));
  }
  if (!py::isinstance<py::array>(block)) {
    if (py::isinstance<ArrowColumn>(block)) return block.cast<const ArrowColumn&>().view();
    throw py::type_error("the core reads numpy arrays only");
  }
  const auto array = py::reinterpret_borrow<py::array>(block);
  const Element element = element_of(array.dtype());
  const auto size = array.itemsize();
  const bool flat = array.ndim() == 1;
  if ((!flat && array.ndim() != 2) || !is_aligned(array)) {
    throw py::type_error("the core reads aligned arrays of one or two dimensions only");
  }
  return {array.data(),
          element,
          array.shape(0),
          flat ? 1 : array.shape(1),
          array.strides(0) / size,
          flat ? 0 : array.strides(1) / size,
          0,
          {},
          element == Element::i64 || element == Element::u64 ? gaps_of(array) : Gaps{}};
}

MatrixView to_matrix(py::handle matrix) {
  if (py::isinstance<py::tuple>(matrix))
    return to_sparse(py::reinterpret_borrow<py::tuple>(matrix));
  if (!py::isinstance<py::list>(matrix)) return to_dense(matrix);
  std::vector<DenseView> blocks;
  for (const py::handle block : matrix) blocks.push_back(to_dense(block));
  return MatrixView(std::move(blocks));
}

}  // namespace gramfit::bindings
