#pragma once

#include <cstddef>
#include <span>

// The system's virtual memory pages, and hints about when to read those of a mapped file.
namespace reprise {

/// 4 KiB on x86-64. Kernels for Arm also have 16 or 64 KiB.
size_t system_page_bytes();

/// Reads mapped bytes into memory and returns when they are there, which saves a page fault for each.
void page_in(std::span<const std::byte> bytes);

/// Starts to read mapped bytes into memory, and does not wait for the disk.
void prefetch_pages(std::span<const std::byte> bytes);

}  // namespace reprise
