// Building error messages.
#pragma once

#include <array>
#include <cstdio>
#include <string>
#include <type_traits>

namespace gramfit::detail {

template <class T>
std::string to_text(const T& part) {
  if constexpr (std::is_floating_point_v<T>) {
    std::array<char, 32> digits{};
    static_cast<void>(std::snprintf(digits.data(), digits.size(), "%.6g", part));
    return digits.data();
  } else if constexpr (std::is_integral_v<T>) {
    return std::to_string(part);
  } else {
    return part;
  }
}

template <class... Parts>
std::string text(const Parts&... parts) {
  return (to_text(parts) + ...);
}

}  // namespace gramfit::detail
