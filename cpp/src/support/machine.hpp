// What the operating system allows this process.
#pragma once

namespace gramfit::detail {

/// In bytes: the least of physical memory, the container's limit and the address-space limit.
double memory_limit();

}  // namespace gramfit::detail
